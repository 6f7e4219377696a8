//! Rows for a person to read. The UI lays them out.

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub(crate) headers: Vec<&'static str>,
    pub(crate) wide_only: Vec<&'static str>,
    pub(crate) rows: Vec<Vec<String>>,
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
    pub(crate) fn truncate(&mut self, limit: usize) -> usize {
        self.rows.drain(limit.min(self.rows.len())..).count()
    }
}
