//! Tables in kubectl's style.

use comfy_table::presets::NOTHING;
use console::{Alignment, measure_text_width, pad_str};

use super::escape;
use crate::plan::Table;

const GAP: usize = 3;
/// With less room than this beside the other columns, prose goes below them.
const NARROWEST_PROSE: usize = 28;

impl Table {
    pub fn render(&self, wide: bool) -> String {
        align(&self.cells(wide))
    }

    /// For a last column of prose, which a terminal would break in the middle of the next row's columns.
    pub(super) fn render_within(&self, wide: bool, width: usize) -> String {
        let mut rows = self.cells(wide);
        let prose: Vec<_> = rows.iter_mut().map(|row| row.pop().unwrap_or_default()).collect();
        let aligned = align(&rows);
        let start = aligned.lines().map(measure_text_width).max().unwrap_or_default() + GAP;
        let beside = start + NARROWEST_PROSE <= width;
        let indent = " ".repeat(if beside { start } else { GAP });
        let options = textwrap::Options::new(width.max(NARROWEST_PROSE))
            .initial_indent(&indent)
            .subsequent_indent(&indent);
        let options =
            options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
        let rows = aligned.lines().zip(prose).enumerate().map(|(index, (row, prose))| {
            let prose = textwrap::fill(&prose, &options);
            match (beside, index) {
                (true, _) => {
                    format!("{}{}", pad_str(row, start, Alignment::Left, None), prose.trim_start())
                }
                (false, 0) => row.into(),
                (false, _) => format!("{row}\n{prose}"),
            }
        });
        rows.collect::<Vec<_>>().join("\n")
    }

    /// The header and the rows, as they are shown.
    fn cells(&self, wide: bool) -> Vec<Vec<String>> {
        let header = self.headers.iter().map(|&header| header.into()).collect();
        let shown = |row: &Vec<String>| {
            let cells = row
                .iter()
                .zip(&self.headers)
                .filter(|(_, header)| wide || !self.wide_only.contains(header));
            cells
                .map(|(cell, _)| if cell.is_empty() { "<none>".into() } else { escape(cell) })
                .collect()
        };
        [&header].into_iter().chain(&self.rows).map(shown).collect()
    }
}

fn align(rows: &[Vec<String>]) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, GAP as u16));
    }
    table.trim_fmt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_looks_like_kubectl_and_defuses_control_characters() {
        let rows = [["a\x1b[2J\nb", "", "x"], ["c", "1", "y"]].map(|row| row.map(String::from));
        let table = Table::new(&["NAME", "PODS", "NODE"]).wide_only("NODE").rows(rows);
        assert_eq!(
            table.render(false),
            "NAME            PODS\na\\u{1b}[2J\\nb   <none>\nc               1"
        );
        assert!(table.render(true).ends_with("1        y"));
    }

    #[test]
    fn prose_wraps_beside_the_other_columns_or_below_them() {
        let row =
            ["tf-worker0", "it is named like a task; --prefix selects by name"].map(String::from);
        let table = Table::new(&["NAME", "REASON"]).rows([row]);
        assert_eq!(table.render_within(false, 200), table.render(false));
        let beside = "NAME         REASON\ntf-worker0   it is named like a task;\n             --prefix selects by name";
        assert_eq!(table.render_within(false, 42), beside);
        assert_eq!(
            table.render_within(false, 38),
            "NAME\ntf-worker0\n   it is named like a task; --prefix\n   selects by name"
        );
    }
}
