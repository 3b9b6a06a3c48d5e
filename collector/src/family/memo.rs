//! Each thread's recent verdicts, in a table of fixed size. Nearly every span repeats one.

use std::cell::RefCell;
use std::hash::BuildHasher;

use super::{OTHER, Rule, Rules, Signal, Signals, UNKNOWN, Verdict};

const SLOTS: usize = 2048;

thread_local! {
    static MEMO: RefCell<Vec<Option<(u64, Note)>>> = RefCell::new(vec![None; SLOTS]);
}

type Texts<'a> = [Option<&'a str>; 7];

pub fn recall_or_decide<'a>(rules: &'a Rules, signals: &Signals<'a>) -> Verdict<'a> {
    let texts = [
        signals.name,
        signals.version,
        signals.user_agent,
        signals.declared_name,
        signals.declared_version,
        signals.hint,
        signals.source,
    ];
    let key = rules.hasher.hash_one(texts);
    MEMO.with_borrow_mut(|memo| match &mut memo[key as usize % SLOTS] {
        Some((noted, note)) if *noted == key => note.verdict(rules, &texts),
        slot => {
            let verdict = rules.decide(signals);
            *slot = Note::of(&verdict, rules, &texts).map(|note| (key, note));
            verdict
        }
    })
}

/// A verdict that borrows nothing.
#[derive(Clone, Copy)]
struct Note {
    /// Which table, and where in it.
    rule: Option<(u8, u32)>,
    signal: Option<Signal>,
    /// The name, the version and the bridge.
    pieces: [Option<Piece>; 3],
}

/// A part of one of the signals.
#[derive(Clone, Copy)]
struct Piece {
    text: u8,
    start: u16,
    end: u16,
}

impl Piece {
    fn find(part: &str, texts: &Texts<'_>) -> Option<Self> {
        (0..).zip(texts).find_map(|(text, whole)| {
            let whole = (*whole)?;
            let start = part.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
            let end = Some(start + part.len()).filter(|&end| end <= whole.len())?;
            Some(Self {
                text,
                start: start.try_into().ok()?,
                end: end.try_into().ok()?,
            })
        })
    }

    fn of<'a>(self, texts: &Texts<'a>) -> Option<&'a str> {
        texts[usize::from(self.text)]?.get(self.start.into()..self.end.into())
    }
}

impl Note {
    fn of(verdict: &Verdict<'_>, rules: &Rules, texts: &Texts<'_>) -> Option<Self> {
        let place = |rule: &Rule| {
            let mut tables = (0..).zip(rules.tables());
            tables.find_map(|(table, it)| Some((table, it.rules.element_offset(rule)? as u32)))
        };
        let mut pieces = [None; 3];
        for (piece, part) in pieces
            .iter_mut()
            .zip([verdict.name, verdict.version, verdict.via])
        {
            if let Some(part) = part {
                *piece = Some(Piece::find(part, texts)?);
            }
        }
        Some(Self {
            rule: verdict.rule.and_then(place),
            signal: verdict.signal,
            pieces,
        })
    }

    fn verdict<'a>(&self, rules: &'a Rules, texts: &Texts<'a>) -> Verdict<'a> {
        let rule = (self.rule)
            .and_then(|(table, at)| rules.tables().nth(table.into())?.rules.get(at as usize));
        let [name, version, via] = self.pieces.map(|piece| piece?.of(texts));
        let unmatched = self.signal.map_or(UNKNOWN, |_| OTHER);
        Verdict {
            family: rule.map_or(unmatched, |rule| &rule.family),
            via,
            name,
            version,
            signal: self.signal,
            rule,
        }
    }
}
