//! How long ten million lines take in each format, beside `awk` counting one field of the same.

#[allow(dead_code)]
#[path = "../tests/log_lines/mod.rs"]
mod log_lines;

use std::io::{BufWriter, Write};
use std::process::Command;
use std::time::Instant;

use coldserve_fileset::{Design, Random};

const LINES: u64 = 10_000_000;
/// The log is one file under so many names, which spares the disk.
const ROTATIONS: u64 = 20;
const PATHS: u64 = 200_000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    println!("{:24} bytes a line  seconds  against awk", "format");
    for format in log_lines::FORMATS
        .iter()
        .filter(|one| wanted.as_ref().is_none_or(|name| one.name.contains(name)))
    {
        let folder = tempfile::tempdir()?;
        let paths =
            Vec::from_iter((0..ROTATIONS).map(|number| folder.path().join(number.to_string())));
        let mut log = BufWriter::new(std::fs::File::create(&paths[0])?);
        log.write_all(format.header.as_bytes())?;
        for number in 0..LINES / ROTATIONS {
            let file = Random::new(1).bits(number) % PATHS;
            // The reader tells a size from other numbers by its differing between files.
            let (path, size) = (format!("/images/2024/{file}.jpg"), 20_000 + file % 10_000);
            // Each line has a new time, which is the slowest case.
            log.write_all(format.line(number % 60, "www.example", &path, 200, size).as_bytes())?;
        }
        let bytes = log.into_inner()?.metadata()?.len();
        paths[1..].iter().try_for_each(|path| std::fs::hard_link(&paths[0], path))?;

        let design = Design { logs: Some(paths.clone()), ..Design::default() };
        let start = Instant::now();
        let recipe = design.recipe(1)?;
        let ours = start.elapsed().as_secs_f64();
        assert!(
            recipe.lines().is_some_and(|lines| lines.read == LINES && lines.skipped.is_empty())
        );
        let start = Instant::now();
        assert!(Command::new("awk").arg("{ seen[$7]++ }").args(&paths).status()?.success());
        let ratio = ours / start.elapsed().as_secs_f64();
        println!("{:24} {:12} {ours:8.1} {ratio:12.2}", format.name, bytes * ROTATIONS / LINES);
    }
    Ok(())
}
