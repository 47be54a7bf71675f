/// Cells of plain text, for the terminal, Markdown and HTML to lay out each in its own way.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub header: Vec<String>,
    /// The columns before this one are text, and the rest numbers.
    pub text_columns: usize,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(
        header: Vec<String>,
        text_columns: usize,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        Self { header, text_columns, rows: rows.into_iter().collect() }
    }
}

/// A row of a [`Table`], from anything that can be displayed.
#[macro_export]
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}

/// What a cell shows for a value that is absent.
pub(crate) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("–".into(), |value| value.to_string())
}

/// A percentile's cell. Failed requests count at the timeout, so it may tell that and no latency.
pub(crate) fn marked(cell: String, is_at_timeout: bool) -> String {
    if is_at_timeout { format!("{cell} (timeout)") } else { cell }
}
