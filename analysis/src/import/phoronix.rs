//! The Phoronix Test Suite's `composite.xml`: each system is a label, and each result a benchmark.

use input::sheet::Decimal;
use roxmltree::{Document, Node};
use trial::{Error, Facts, Layout, Result, Status, Understood};

use super::samples::{Description, Place, Samples};
use super::{FORMATS, direction};
use crate::wording::listed;

const MOST_NAMED: usize = 5;

fn children<'a>(node: Node<'a, 'a>, name: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(move |child| child.has_tag_name(name))
}

fn field<'a>(node: Node<'a, 'a>, name: &'a str) -> &'a str {
    children(node, name).next().and_then(|child| child.text()).unwrap_or_default().trim()
}

pub(super) fn read(text: &str, samples: &mut Samples) -> Result<Understood> {
    let refuse = |what: String| Error::input(format!("it is {what}; {FORMATS}"));
    let document = Document::parse(text.trim_start())
        .map_err(|error| refuse(format!("HTML, or XML that is broken ({error})")))?;
    let root = document.root_element();
    if !root.has_tag_name("PhoronixTestSuite") || children(root, "Result").next().is_none() {
        let name = root.tag_name().name();
        return Err(refuse(format!(
            "XML with the root <{name:.60}>, and no results of Phoronix's"
        )));
    }
    let mut left_out = Vec::new();
    for result in children(root, "Result") {
        let name = match (field(result, "Title"), field(result, "Description")) {
            (title, "") => title.to_owned(),
            (title, description) => format!("{title}: {description}"),
        };
        // The others are a sensor's readings over time, or a word such as PASS.
        match field(result, "DisplayFormat") {
            "BAR_GRAPH" | "" => add(result, &name, samples)
                .map_err(|error| Error::input(format!("in the result {name:.80?}, {error}")))?,
            _ => left_out.push(name),
        }
    }
    let columns = [
        ("label", "Identifier"),
        ("benchmark", "Title"),
        ("unit", "Scale"),
        ("better", "Proportion"),
        ("value", "RawString"),
    ];
    let columns = Facts::from(columns.map(|(thing, element)| (thing.into(), element.into())));
    let lines = text.lines().count() as u64;
    let note = (!left_out.is_empty()).then(|| {
        format!(
            "results that are not single figures are left out: {}",
            listed(left_out, MOST_NAMED)
        )
    });
    let layout = Layout::new("the Phoronix Test Suite's XML", lines, columns, Vec::new());
    Ok(Understood::new(vec![layout], Vec::from_iter(note)))
}

fn add(result: Node, name: &str, samples: &mut Samples) -> Result<()> {
    let scale = field(result, "Scale");
    if name.is_empty() || scale.is_empty() {
        return Err(Error::input("the Title or the Scale is empty; fill it in"));
    }
    // Another version of a test, or other arguments, measure something else under the same title.
    let identity = [("test", "Identifier"), ("arguments", "Arguments"), ("scale", "Scale")];
    let identity =
        Facts::from(identity.map(|(key, name)| (key.into(), field(result, name).into())));
    let parameters = serde_json::to_string(&identity).map_err(Error::input)?;
    let better = direction::parse(field(result, "Proportion"));
    let description = Description { unit: Some(scale), better, headline: None };
    for entry in children(result, "Data").flat_map(|data| children(data, "Entry")) {
        let place = Place::new(field(entry, "Identifier"), name, Status::Ok)?;
        let place = Place { parameters: parameters.clone(), ..place };
        let runs = Some(field(entry, "RawString")).filter(|runs| !runs.is_empty());
        for run in runs.unwrap_or(field(entry, "Value")).split(':').map(str::trim) {
            let value = Decimal::Point.read(run);
            if value.is_none() && !run.is_empty() {
                return Err(Error::input(format!("{run:.60?} is not a number; mend it")));
            }
            let trial = samples.trial(&place, scale)?;
            samples.add(0, trial, scale, description, value)?;
        }
    }
    Ok(())
}
