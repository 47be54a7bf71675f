use std::path::PathBuf;

use fileset::{Design, Favour, FileSet, Lines, Popularity, Preset, Sizes};
use serde_json::{Value, json};
use trial::Result;
use trial::units::{Share, Size, rounded_size};

use super::{Exit, LOG_FORMAT_HELP, one_of};
use crate::output::Format;

const MOST_DAMAGE_SHOWN: usize = 20;
const DEFAULT_SIZE: Size = Size(1 << 30);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a file set, or reuse or repair the one that is there
    #[command(after_help = "Examples:
  coldserve fileset create files --size 1GiB
  coldserve fileset create files --from-log access.log* --size 4GiB
  coldserve fileset create files --sizes lognormal:median=8K,sigma=1.3 --popularity zipf:exponent=0.8")]
    Create {
        #[command(flatten)]
        set: Set,
        #[command(flatten)]
        choices: Box<Choices>,
    },
    /// Describe a file set
    #[command(after_help = "Example:\n  coldserve fileset show files --json")]
    Show(Set),
    /// Check every byte of a file set; exit 1 if any is wrong
    #[command(after_help = "Example:\n  coldserve fileset verify files")]
    Verify(Set),
}

#[derive(clap::Args)]
pub(crate) struct Set {
    /// The file set's folder
    dir: PathBuf,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub(crate) struct Choices {
    /// [default: specweb99]
    #[arg(long, value_parser = one_of::<Preset>())]
    preset: Option<Preset>,
    /// Sizes and popularity from an access log or a cache trace, compressed or not; - is standard input
    #[arg(long, value_name = "FILE")]
    from_log: Vec<PathBuf>,
    /// With --from-log: more logs, as a shell gives them for access.log*
    #[arg(value_name = "LOG", requires = "from_log")]
    more_logs: Vec<PathBuf>,
    #[arg(long, value_name = "FORMAT", help = LOG_FORMAT_HELP)]
    log_format: Option<String>,
    /// With --from-log: take /a?x and /a?y for two files
    #[arg(long)]
    keep_query: bool,
    /// Take a log's path as one file, even where its replies differ in size by query
    #[arg(long, conflicts_with = "keep_query")]
    drop_query: bool,
    /// With --from-log: keep this share of the files, such as 1%, each with all its requests
    #[arg(long, value_name = "SHARE")]
    sample: Option<Share>,
    /// A CSV table with the columns size, count and weight
    #[arg(long, value_name = "FILE")]
    from_table: Option<PathBuf>,
    /// fixed:size=S, uniform:min=S,max=S, lognormal:median=S,sigma=X, pareto:min=S,alpha=X, or
    /// lognormal-pareto:median=S,sigma=X,cut=S,alpha=X
    #[arg(long, value_name = "DISTRIBUTION")]
    sizes: Option<Sizes>,
    /// The total; a log or table is scaled to it [default: 1GiB, or theirs]
    #[arg(long, value_name = "BYTES")]
    size: Option<Size>,
    /// With --sizes: the number of files, in place of a total
    #[arg(long, value_name = "N")]
    files: Option<u64>,
    /// Larger files are left out [default with --sizes: a tenth of the total, or 1GiB]
    #[arg(long, value_name = "BYTES")]
    largest: Option<Size>,
    /// With --sizes: uniform (the default), zipf:exponent=X, or hot:files=10%,requests=90%
    #[arg(long)]
    popularity: Option<Popularity>,
    /// With --sizes: which files are the popular ones [default: none]
    #[arg(long, value_parser = one_of::<Favour>())]
    favour: Option<Favour>,
    /// Decides the files' sizes and contents
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

impl Choices {
    fn design(self) -> Design {
        let mut design = Design::default();
        let has_extent =
            !self.from_log.is_empty() || self.from_table.is_some() || self.files.is_some();
        design.size = self.size.or((!has_extent).then_some(DEFAULT_SIZE));
        design.preset = self.preset;
        design.table = self.from_table;
        design.logs = Some([self.from_log, self.more_logs].concat());
        design.log_format = self.log_format;
        design.keep_query = (self.keep_query || self.drop_query).then_some(self.keep_query);
        design.sample = self.sample;
        design.sizes = self.sizes;
        design.files = self.files;
        design.largest = self.largest;
        design.popularity = self.popularity;
        design.favour = self.favour;
        design
    }
}

pub(super) fn run(command: Command) -> Result<Exit> {
    match command {
        Command::Create { set: Set { dir, format }, choices } => {
            let seed = choices.seed;
            let (recipe, understood) = choices.design().read(seed)?;
            let (set, creation) = FileSet::create(&dir, &recipe, crate::stop_flag()?)?;
            let document =
                document(&set, [("action", json!(creation)), ("understood", json!(understood))]);
            format.print(&document, || format!("{creation} {}\n{understood}", sentence(&set)))?;
            Ok(Exit::Fine)
        }
        Command::Show(Set { dir, format }) => {
            let set = FileSet::open(&dir)?;
            format.print(&document(&set, []), || sentence(&set))?;
            Ok(Exit::Fine)
        }
        Command::Verify(Set { dir, format }) => {
            let set = FileSet::open(&dir)?;
            let damage = set.verify(crate::stop_flag()?)?;
            let extras = [("valid", json!(damage.is_empty())), ("damaged", json!(damage))];
            format.print(&document(&set, extras), || {
                if damage.is_empty() {
                    return format!("verified {}", sentence(&set));
                }
                let shown = damage.iter().take(MOST_DAMAGE_SHOWN);
                let shown: String =
                    shown.map(|file| format!("{}: {}\n", file.path, file.problem)).collect();
                format!(
                    "{shown}{} files are damaged; the same `fileset create` repairs them",
                    damage.len()
                )
            })?;
            Ok(Exit::fine_if(damage.is_empty()))
        }
    }
}

fn line_counts(lines: &Lines) -> [(&'static str, Value); 3] {
    let reasons = lines.skipped.iter().map(
        |(reason, (count, first))| json!({ "reason": reason, "lines": count, "first_line": first }),
    );
    [
        ("lines_read", json!(lines.read)),
        ("lines_skipped", json!(lines.skipped.values().map(|(count, _)| count).sum::<u64>())),
        ("skipped", reasons.collect()),
    ]
}

fn skipped(lines: &Lines) -> String {
    let reasons = lines.notes().map(|note| format!("\n  {note}"));
    format!("\nread {} lines{}", lines.read, reasons.collect::<String>())
}

fn document(set: &FileSet, extras: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    let (catalog, recipe) = (set.catalog(), set.catalog().recipe());
    let mut document = json!({
        "files": catalog.sizes().len(),
        "bytes": catalog.bytes(),
        "mean_reply_bytes": catalog.mean_reply_bytes(),
        "preset": recipe.preset(),
        "recipe": recipe.to_string(),
        "seed": recipe.seed(),
    });
    extras
        .into_iter()
        .chain(recipe.lines().into_iter().flat_map(line_counts))
        .for_each(|(key, value)| document[key] = value);
    document
}

fn sentence(set: &FileSet) -> String {
    let (catalog, recipe) = (set.catalog(), set.catalog().recipe());
    format!(
        "{}: {} files, {} ({recipe}; seed {}); the mean file asked for has {}{}",
        set.folder().display(),
        catalog.sizes().len(),
        rounded_size(catalog.bytes()),
        recipe.seed(),
        rounded_size(catalog.mean_reply_bytes() as u64),
        recipe.lines().map_or(String::new(), skipped)
    )
}
