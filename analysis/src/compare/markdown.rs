//! A comparison for a mail or a pull request.

use super::Comparison;
use crate::Table;

impl Comparison {
    pub fn markdown(&self, all: bool) -> String {
        let warnings = self.warnings.iter().map(|warning| format!("Warning: {warning}"));
        let points: String = self
            .sentences()
            .into_iter()
            .chain(warnings)
            .map(|point| format!("- {}\n", escape(&point)))
            .collect();
        let tables: String = self
            .tables(all)
            .iter()
            .map(|(title, body)| format!("\n### {}\n\n{}", escape(title), table(body)))
            .collect();
        format!("**{}**\n\n{points}{tables}", escape(&self.summary))
    }
}

fn table(table: &Table) -> String {
    let line = |cells: &Vec<String>| {
        format!("| {} |\n", cells.iter().map(|cell| escape(cell)).collect::<Vec<_>>().join(" | "))
    };
    let rule: String = (0..table.header.len())
        .map(|column| if column < table.text_columns { "|---" } else { "|--:" })
        .collect();
    format!("{}{rule}|\n{}", line(&table.header), table.rows.iter().map(line).collect::<String>())
}

/// Keeps users' text from becoming markup, and leaves `goodput_rps` readable in a plain mail.
fn escape(text: &str) -> String {
    let characters: Vec<char> =
        text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    let is_in_word = |index: usize| characters.get(index).is_some_and(|c| c.is_alphanumeric());
    let mut escaped = String::new();
    for (index, &c) in characters.iter().enumerate() {
        let is_markup = match c {
            '_' => !(is_in_word(index.wrapping_sub(1)) && is_in_word(index + 1)),
            '-' | '+' | '#' => index == 0 && !characters.get(1).is_some_and(char::is_ascii_digit),
            _ => "\\`*[]<>|~&$@".contains(c),
        };
        escaped.extend(is_markup.then_some('\\').into_iter().chain([c]));
    }
    escaped
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_stays_text() {
        assert_eq!(
            super::escape("# a|b <i> _x_ [l](u) goodput_rps"),
            r"\# a\|b \<i\> \_x\_ \[l\](u) goodput_rps"
        );
        assert_eq!(super::escape("-5.0%"), "-5.0%");
    }
}
