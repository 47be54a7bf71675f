use std::path::PathBuf;

use agent::process::tool;
use agent::spec::{Equipment, Program};
use trial::{Error, Result};

/// What a guest takes along from the host. Everything keeps its path.
#[derive(Default)]
pub(crate) struct Payload {
    /// These programs come with their libraries.
    pub programs: Vec<PathBuf>,
    pub(super) files: Vec<PathBuf>,
    pub(super) writable_disk: bool,
    pub(super) scenario_disk: bool,
    pub(super) other_file_systems: bool,
    pub(super) kernel_tls: bool,
    pub(super) link: bool,
}

impl Payload {
    pub(crate) fn new(equipment: Equipment) -> Result<Self> {
        let Equipment {
            programs,
            files,
            writable_disk,
            scenario_disk,
            other_file_systems,
            kernel_tls,
            link,
            ..
        } = equipment;
        let programs = programs.iter().map(locate).collect::<Result<_>>()?;
        match files.iter().find(|file| !file.is_absolute() || !file.is_file()) {
            Some(file) => Err(Error::input(format!(
                "{} is not a file's absolute path, so it cannot go into the guest",
                file.display()
            ))),
            None => Ok(Self {
                programs,
                files,
                writable_disk,
                scenario_disk,
                other_file_systems,
                kernel_tls,
                link,
            }),
        }
    }
}

fn locate(Program { name, package }: &Program) -> Result<PathBuf> {
    // A server's modules are not executable.
    let module = Some(PathBuf::from(name)).filter(|path| path.is_absolute() && path.is_file());
    module.or_else(|| tool::locate(name)).ok_or_else(|| match package {
        Some(package) => tool::missing(name, package),
        None => Error::environment(format!(
            "the program {name} is not installed here, so it cannot go into the guest"
        )),
    })
}
