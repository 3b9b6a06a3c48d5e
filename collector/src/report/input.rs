//! Streams files of OTLP/JSON lines as protobuf requests.
//!
//! Reading JSON is most of the report's work, so blocks of lines go round a few threads. They come
//! back in order, and only a few are in memory at once.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use anyhow::{Context, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressStyle};
use mcp_identity_proto::otlp::{Signal, json};
use serde::Serialize;

const BLOCK: u64 = 512 << 10;
/// Room for the JSON of the largest request that a collector usually accepts.
const LONGEST_LINE: u64 = 256 << 20;
const MOST_PARSERS: usize = 4;
const MOST_LISTED: usize = 100;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

#[derive(Debug, Serialize)]
pub struct DamagedLine {
    pub file: String,
    pub line: u64,
    pub problem: String,
}

/// The lines that were skipped.
#[derive(Debug, Default, Serialize)]
pub struct Damage {
    pub count: u64,
    pub first: Vec<DamagedLine>,
}

/// Whole lines of a file.
#[derive(Default)]
struct Block {
    first_line: u64,
    text: Vec<u8>,
    /// A line after these that could not be read, and why.
    fault: Option<(u64, String)>,
}

#[derive(Default)]
struct Parsed {
    /// The block's requests, one after another, which is itself a request.
    request: Vec<u8>,
    good_lines: u64,
    faults: Vec<(u64, String)>,
}

/// Passes every request in `paths` to `take`. Damaged lines go to standard error.
pub fn read(paths: &[PathBuf], mut take: impl FnMut(&[u8])) -> anyhow::Result<Damage> {
    let progress = progress_bar(paths)?;
    let mut damage = Damage::default();
    let mut good_lines = 0;
    for path in paths {
        let file = path.display().to_string().replace(char::is_control, "?");
        let source = open(path, &progress).with_context(|| format!("cannot read {file}"))?;
        parse_in_order(source, |parsed| {
            take(&parsed.request);
            good_lines += parsed.good_lines;
            for (line, problem) in parsed.faults {
                damage.count += 1;
                if damage.first.len() < MOST_LISTED {
                    progress.suspend(|| eprintln!("{file}, line {line}: skipped: {problem}"));
                    let file = file.clone();
                    damage.first.push(DamagedLine {
                        file,
                        line,
                        problem,
                    });
                }
            }
        });
    }
    progress.finish_and_clear();
    if let unlisted @ 1.. = damage.count - damage.first.len() as u64 {
        eprintln!("skipped {unlisted} more damaged lines");
    }
    if good_lines == 0 && damage.count > 0 {
        bail!(
            "no line is OTLP/JSON. Each line must be one whole export request, in UTF-8; \
             `jq -c . FILE` makes indented JSON so"
        );
    }
    Ok(damage)
}

/// Also checks every path, so that a mistake in the last does not wait for the others to be read.
fn progress_bar(paths: &[PathBuf]) -> anyhow::Result<ProgressBar> {
    let mut total = Some(0);
    for path in paths {
        let size = if path == Path::new("-") {
            None
        } else {
            let found = (path.metadata()).with_context(|| format!("cannot read {path:?}"))?;
            ensure!(
                !found.is_dir(),
                "{path:?} is a folder: name the files in it"
            );
            found.is_file().then_some(found.len())
        };
        total = total.zip(size).map(|(total, size)| total + size);
    }
    let (bar, template) = match total {
        Some(total) => (
            ProgressBar::new(total),
            "{wide_bar} {bytes} of {total_bytes}, {eta} left",
        ),
        None => (ProgressBar::no_length(), "{spinner} {bytes}"),
    };
    Ok(bar.with_style(ProgressStyle::with_template(template)?))
}

fn open(path: &Path, progress: &ProgressBar) -> io::Result<Box<dyn BufRead + Send>> {
    let raw: Box<dyn Read + Send> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let mut raw = BufReader::new(progress.wrap_read(raw));
    Ok(if raw.fill_buf()?.starts_with(GZIP_MAGIC) {
        Box::new(BufReader::new(MultiGzDecoder::new(raw)))
    } else {
        Box::new(raw)
    })
}

fn parse_in_order(source: impl BufRead + Send, mut take: impl FnMut(Parsed)) {
    let parsers = thread::available_parallelism().map_or(1, |it| it.get().min(MOST_PARSERS));
    thread::scope(|scope| {
        let (inputs, outputs): (Vec<SyncSender<Block>>, Vec<Receiver<Parsed>>) = (0..parsers)
            .map(|_| {
                // No queues, since one line can be tens of megabytes.
                let (input, blocks) = sync_channel(0);
                let (results, output) = sync_channel(0);
                scope.spawn(move || blocks.iter().try_for_each(|it| results.send(parse(it))));
                (input, output)
            })
            .unzip();
        scope.spawn(move || {
            let mut turns = blocks(source).zip(inputs.iter().cycle());
            turns.try_for_each(|(block, input)| input.send(block))
        });
        let results = outputs.iter().cycle().map_while(|it| it.recv().ok());
        results.for_each(&mut take);
    });
}

fn blocks(mut source: impl BufRead) -> impl Iterator<Item = Block> {
    let mut next_line = Some(1);
    std::iter::from_fn(move || {
        let first_line = next_line?;
        let mut text = Vec::with_capacity(2 * BLOCK as usize);
        let read = (source.by_ref().take(BLOCK).read_to_end(&mut text))
            .and_then(|_| (source.by_ref().take(LONGEST_LINE)).read_until(b'\n', &mut text));
        let line = first_line + memchr::memchr_iter(b'\n', &text).count() as u64;
        let problem;
        (next_line, problem) = match read {
            Ok(0) => (None, None),
            Ok(length) if (length as u64) < LONGEST_LINE => (Some(line), None),
            Ok(_) => (
                source.skip_until(b'\n').ok().map(|_| line + 1),
                Some(format!("it is over {} MiB", LONGEST_LINE >> 20)),
            ),
            Err(error) => (
                None,
                Some(format!("the file cannot be read from here on: {error}")),
            ),
        };
        if problem.is_some() {
            text.truncate(memchr::memrchr(b'\n', &text).map_or(0, |end| end + 1));
        }
        Some(Block {
            first_line,
            text,
            fault: problem.map(|problem| (line, problem)),
        })
    })
}

fn parse(block: Block) -> Parsed {
    let mut parsed = Parsed::default();
    parsed.request.reserve(block.text.len() / 2);
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', &block.text).chain([block.text.len()]);
    for (number, end) in (block.first_line..).zip(ends) {
        let line = &block.text[start..end];
        start = end + 1;
        if matches!(line.trim_ascii(), b"" | b"\xef\xbb\xbf") {
            continue;
        }
        // A line of logs or metrics has only keys that a trace request ignores.
        let before = parsed.request.len();
        match json::to_protobuf(Signal::Traces.request(), line, &mut parsed.request) {
            Ok(()) => parsed.good_lines += 1,
            Err(error) => {
                parsed.request.truncate(before);
                let problem = error.to_string().replace(" line 1,", "");
                parsed.faults.push((number, problem));
            }
        }
    }
    parsed.faults.extend(block.fault);
    parsed
}
