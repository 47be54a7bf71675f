//! Any command's verdict for a pull request, as Markdown, and for a CI system, as JUnit XML.

use maud::html;

use crate::{Check, Comparison, Conclusion, Remark, Spread, Stability, Table, Upgrade, Verdict};

#[derive(Clone, Debug, Default)]
pub struct CiReport {
    pub sentence: String,
    /// It comes right after the sentence.
    pub table: Table,
    pub points: Vec<Remark>,
    /// Each has its title.
    pub more_tables: Vec<(String, Table)>,
    pub cases: Vec<Case>,
}

/// One test, as a CI system lists it.
#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    pub conclusion: Conclusion,
    pub message: String,
}

impl CiReport {
    pub fn markdown(&self) -> String {
        let point = |Remark { lead, text, is_command }: &Remark| {
            let lead = if lead.is_empty() { String::new() } else { format!("**{lead}:** ") };
            format!("- {lead}{}\n", if *is_command { code(text) } else { escape(text) })
        };
        let titled =
            |(title, body): &(String, Table)| format!("\n### {}\n\n{}", escape(title), table(body));
        let first =
            if self.table.rows.is_empty() { String::new() } else { table(&self.table) + "\n" };
        let (points, more) = (self.points.iter().map(point), self.more_tables.iter().map(titled));
        format!(
            "**{}**\n\n{first}{}",
            escape(&self.sentence),
            String::from_iter(points.chain(more))
        )
    }

    /// The first case is the `conclusion` of the whole. What cannot be told is an error, and never a pass.
    pub fn junit(&self, command: &str, conclusion: Conclusion) -> String {
        let whole = Case { name: "verdict".into(), conclusion, message: self.sentence.clone() };
        let cases = Vec::from_iter([&whole].into_iter().chain(&self.cases));
        let fails =
            |case: &Case| [Conclusion::Regression, Conclusion::Unstable].contains(&case.conclusion);
        let is_open = |case: &Case| case.conclusion == Conclusion::CannotTell;
        let [failures, errors] =
            [fails, is_open].map(|test| cases.iter().filter(|case| test(case)).count());
        let suite = format!("coldserve {command}");
        let document = html! {
            testsuites { testsuite name=(suite) tests=(cases.len()) failures=(failures) errors=(errors) {
                @for case in cases {
                    testcase classname=(suite) name=(case.name) {
                        @if fails(case) { failure type=(case.conclusion) message=(case.message) {} }
                        @else if is_open(case) { error type=(case.conclusion) message=(case.message) {} }
                        @else { system-out { (case.message) } }
                    }
                }
            } }
        };
        // XML has no way to write these.
        let text = document
            .into_string()
            .replace(|c: char| c.is_control() || "\u{fffe}\u{ffff}".contains(c), " ");
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{text}\n")
    }

    /// For a command whose points are plain sentences.
    pub fn with_points(self, points: impl IntoIterator<Item = String>) -> Self {
        Self { points: points.into_iter().map(|text| Remark::new("", text)).collect(), ..self }
    }
}

fn told(warnings: &[trial::Warning]) -> impl Iterator<Item = String> {
    warnings.iter().map(|warning| format!("Warning: {warning}"))
}

impl Comparison {
    pub fn ci_report(&self, all: bool) -> CiReport {
        let case = |result: &crate::Judgement| Case {
            name: format!("{} {}", result.benchmark, result.metric),
            conclusion: match result.verdict {
                _ if result.is_worse() => Conclusion::Regression,
                Verdict::Inconclusive => Conclusion::CannotTell,
                _ => Conclusion::NoChange,
            },
            message: format!(
                "{}, {}{}",
                result.verdict,
                result.change.map_or("with no figure".into(), crate::wording::signed_percent),
                if result.spread == Spread::Wider { ", with a wider spread" } else { "" }
            ),
        };
        let cases = self.results.iter().filter(|result| result.headline).map(case).collect();
        CiReport {
            sentence: self.summary.clone(),
            more_tables: self.tables(all),
            cases,
            ..CiReport::default()
        }
        .with_points(self.sentences().into_iter().chain(told(&self.warnings)))
    }
}

impl Check {
    pub fn ci_report(&self) -> CiReport {
        let cases = self.results.iter().map(|result| Case {
            name: format!("{} {}", result.benchmark, result.metric),
            conclusion: match result.verdict {
                Stability::Stable => Conclusion::Stable,
                Stability::Unstable => Conclusion::Unstable,
                Stability::Inconclusive => Conclusion::CannotTell,
            },
            message: [vec![result.verdict.to_string()], result.reasons.clone()].concat().join("; "),
        });
        CiReport {
            sentence: self.summary.clone(),
            table: self.table(),
            cases: cases.collect(),
            ..CiReport::default()
        }
        .with_points(self.sentences().into_iter().chain(told(&self.warnings)))
    }
}

impl Upgrade {
    pub fn ci_report(&self, points: Vec<Remark>) -> CiReport {
        let cases = self.areas.iter().map(|verdict| {
            let figures = self
                .figures
                .iter()
                .filter(|one| one.area == verdict.area && one.conclusion == verdict.conclusion);
            let message = Vec::from_iter(
                figures.map(|figure| figure.in_words()).chain(verdict.reason.clone()),
            )
            .join("; ");
            Case { name: verdict.area.title().into(), conclusion: verdict.conclusion, message }
        });
        CiReport {
            sentence: self.summary.clone(),
            table: self.table(false),
            points,
            cases: cases.collect(),
            ..CiReport::default()
        }
    }
}

/// A span of code, whose fence is longer than any run of backticks in it.
fn code(text: &str) -> String {
    let fence = "`".repeat(text.matches('`').count() + 1);
    format!("{fence} {} {fence}", text.replace(char::is_control, " "))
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
        assert_eq!(super::code("a `b`\nc"), "``` a `b` c ```");
    }

    #[test]
    fn junit_is_well_formed_and_a_doubt_is_no_pass() {
        use super::{Case, CiReport, Conclusion};
        let case =
            |conclusion| Case { name: "<a \"b\" &\u{1}".into(), conclusion, message: "]]>".into() };
        let cases = [Conclusion::Safe, Conclusion::CannotTell].map(case).into();
        let xml = CiReport { cases, ..CiReport::default() }.junit("vet", Conclusion::Regression);
        let document = roxmltree::Document::parse(&xml).unwrap();
        let suite = document.root_element().first_child().unwrap();
        let kinds = suite.children().map(|case| case.first_child().unwrap().tag_name().name());
        assert_eq!(Vec::from_iter(kinds), ["failure", "system-out", "error"]);
        assert_eq!(
            ["tests", "failures", "errors"].map(|key| suite.attribute(key).unwrap()),
            ["3", "1", "1"]
        );
        assert_eq!(suite.last_child().unwrap().attribute("name"), Some("<a \"b\" & "));
    }
}
