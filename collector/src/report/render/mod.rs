//! The summary for people: tables and sentences that a terminal and a page both show.
//!
//! Names were sanitised when they were read, and the page's template escapes all that it prints.

mod charts;
mod numbers;
mod sentences;
mod tables;

use comfy_table::{CellAlignment, presets};
use minijinja::value::Serde;
use minijinja::{Environment, context};

use self::sentences::Story;
use self::tables::{Table, Tables};
use super::summary::Summary;

pub fn text(summary: &Summary) -> String {
    let mut parts = vec![format!("MCP clients, {}", sentences::period(summary))];
    if summary.totals.calls > 0 {
        let figures = sentences::headline(summary).into_iter();
        let figures: Vec<_> = figures
            .map(|(name, value)| format!("{name}: {value}"))
            .collect();
        parts[0] += &format!("\n{}", figures.join("   "));
        let stories = summary.changes.iter().map(Story::of);
        let stories: Vec<_> = stories.map(|story| story.to_string()).collect();
        if !stories.is_empty() {
            parts.push(format!("WHAT CHANGED\n{}", stories.join("\n")));
        }
        parts.extend(Tables::of(summary).in_order().map(table));
    }
    if !summary.suggested_rules.is_empty() {
        let rules = summary.suggested_rules.trim_end();
        parts.push(format!(
            "RULES FOR THEM, to edit and pass to --rules\n{rules}"
        ));
    }
    parts.push(sentences::notes(summary).join("\n"));
    parts.join("\n\n")
}

fn table(table: Table) -> String {
    let total = table.total.map(|total| format!(": {total}"));
    let title = table.title.to_uppercase() + &total.unwrap_or_default();
    if table.rows.is_empty() {
        return format!("{title}\n None.");
    }
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING);
    grid.set_header(table.columns.iter().map(|column| column.name));
    for mut row in table.rows {
        if row.is_detail {
            row.cells[0].insert_str(0, "  ");
        }
        grid.add_row(row.cells);
    }
    for (column, kind) in grid.column_iter_mut().zip(&table.columns) {
        if kind.is_number {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    let note = table.note.map(|note| format!("\n {note}"));
    format!("{title}\n{}{}", grid.trim_fmt(), note.unwrap_or_default())
}

pub fn html(summary: &Summary) -> anyhow::Result<String> {
    let mut templates = Environment::new();
    // The name's ending turns escaping on.
    templates.add_template("page.html", include_str!("page.html"))?;
    templates.add_template("page.css", include_str!("page.css"))?;
    let stories: Vec<_> = summary.changes.iter().map(Story::of).collect();
    Ok(templates.get_template("page.html")?.render(context! {
        has_calls => summary.totals.calls > 0,
        period => sentences::period(summary),
        headline => Serde(sentences::headline(summary)),
        stories => Serde(stories),
        timeline => Serde(charts::timeline(summary)),
        days => Serde(charts::days(summary)),
        tables => Serde(Tables::of(summary)),
        rules => summary.suggested_rules.as_str(),
        notes => Serde(sentences::notes(summary)),
    })?)
}
