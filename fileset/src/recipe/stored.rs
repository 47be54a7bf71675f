//! A recipe as JSON has it.

use serde::Deserialize;
use trial::units::Size;

use super::{
    Contents, Drawn, Favour, Lines, Popularity, Preset, Recipe, Row, Selection, Shape, Sizes,
};
use crate::Url;

/// The keys of every shape together. Trying each shape in turn would first copy a log's rows, at
/// eight times their size.
#[derive(Deserialize)]
pub(super) struct Fields {
    seed: u64,
    #[serde(default)]
    contents: Contents,
    preset: Option<Preset>,
    size: Option<Size>,
    sizes: Option<Sizes>,
    largest: Option<Size>,
    popularity: Option<Popularity>,
    favour: Option<Favour>,
    files: Option<u64>,
    rows: Option<Vec<Row>>,
    scaled_to: Option<Size>,
    lines: Option<Lines>,
    selection: Option<Selection>,
    urls: Option<Vec<Url>>,
}

impl TryFrom<Fields> for Recipe {
    type Error = &'static str;

    fn try_from(fields: Fields) -> Result<Self, Self::Error> {
        let (seed, contents) = (fields.seed, fields.contents);
        let shape = match fields {
            Fields { preset: Some(preset), size: Some(size), .. } => Shape::Preset { preset, size },
            Fields {
                sizes: Some(sizes),
                largest: Some(largest),
                popularity: Some(popularity),
                favour: Some(favour),
                files,
                size,
                ..
            } => Shape::Drawn(Drawn { sizes, largest, popularity, favour, files, size }),
            Fields { rows: Some(rows), scaled_to, lines: Some(lines), selection, urls, .. } => {
                let urls = urls.map(Into::into);
                Shape::Listed { rows: rows.into(), scaled_to, lines, selection, urls }
            }
            _ => return Err("the recipe has no whole preset, distribution or list"),
        };
        Ok(Self { seed, contents, shape })
    }
}
