//! Tables in kubectl's style.

use comfy_table::presets::NOTHING;

use super::escape;

#[derive(Clone, Debug, Default)]
pub struct Table {
    headers: Vec<&'static str>,
    wide_only: Vec<&'static str>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(headers: &[&'static str]) -> Self {
        Self { headers: headers.into(), ..Self::default() }
    }

    /// Hides a column unless `-o wide` is given.
    pub fn wide_only(mut self, header: &'static str) -> Self {
        self.wide_only.push(header);
        self
    }

    pub fn wide_only_if(self, condition: bool, header: &'static str) -> Self {
        if condition { self.wide_only(header) } else { self }
    }

    pub fn rows<Row: IntoIterator<Item = String>>(
        mut self,
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        self.rows.extend(rows.into_iter().map(Vec::from_iter));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Cuts the table to `limit` rows, and returns how many went.
    pub(super) fn truncate(&mut self, limit: usize) -> usize {
        self.rows.drain(limit.min(self.rows.len())..).count()
    }

    pub fn render(&self, wide: bool) -> String {
        let shown: Vec<_> =
            self.headers.iter().map(|header| wide || !self.wide_only.contains(header)).collect();
        let cells = |row: &mut dyn Iterator<Item = &str>| -> Vec<String> {
            let cells = row.zip(&shown).filter(|(_, shown)| **shown);
            cells
                .map(|(cell, _)| if cell.is_empty() { "<none>".into() } else { escape(cell) })
                .collect()
        };
        let mut table = comfy_table::Table::new();
        table.load_style(NOTHING).set_header(cells(&mut self.headers.iter().copied()));
        table.add_rows(self.rows.iter().map(|row| cells(&mut row.iter().map(String::as_str))));
        for column in table.column_iter_mut() {
            column.set_padding((0, 3));
        }
        table.trim_fmt()
    }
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
}
