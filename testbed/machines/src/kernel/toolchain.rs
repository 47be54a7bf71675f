//! What a kernel's build needs of this machine, and how its lack shows.

use agent::Stop;
use agent::process::{Distribution, tool};
use trial::{Error, Result};

/// Each is also the name of Debian's package.
const PROGRAMS: [&str; 7] = ["git", "make", "gcc", "flex", "bison", "bc", "perl"];
/// Each with Debian's package. defconfig needs both, for objtool and for its certificates.
const HEADERS: [(&str, &str); 2] = [("gelf.h", "libelf-dev"), ("openssl/bio.h", "libssl-dev")];
/// 127 is the shell's status for a missing program.
const SIGNS_OF_LACK: [&str; 6] = [
    "No space left",
    "Killed",
    "Error 127",
    ": not found",
    "(pahole) is not available",
    "please install",
];
/// How the names begin of headers that come from the system, and never from a kernel's tree.
const SYSTEM_HEADERS: [&str; 7] =
    ["gelf.h", "libelf.h", "openssl/", "zlib.h", "gmp.h", "dwarf.h", "elfutils/"];

/// make's variables for `compiler`, or for the kernel's own choice if LLVM is set and none is named.
///
/// GCC 15 takes C23 for the parts of a kernel before 2025 that name no standard, and they do not
/// build in it. A standard that a Makefile names comes later, and wins. A newer compiler's new
/// warnings must not stop the build's own tools either.
pub(super) fn variables(compiler: Option<&str>) -> Vec<String> {
    let [target, host] = compiler.map_or(["$(CROSS_COMPILE)gcc", "gcc"], |name| [name; 2]);
    let mut variables = vec!["WERROR=0".into()];
    if compiler.is_some() || std::env::var_os("LLVM").is_none() {
        variables.extend([format!("CC={target} -std=gnu11"), format!("HOSTCC={host} -std=gnu11")]);
    }
    variables
}

/// What tells this compiler from others. Fails if one is named that is not there.
pub(super) fn version(compiler: Option<&str>, stop: Stop) -> Result<String> {
    let name = compiler.unwrap_or("gcc");
    let mut command = match tool::command(name, name) {
        Err(_) if compiler.is_none() => return Ok(String::new()),
        command => command?,
    };
    command.arg("--version");
    tool::run(command, stop)
}

/// The line of make's complaints that puts the fault with this machine, and not with the commit.
pub(super) fn lack_in(errors: &str) -> Option<&str> {
    let lacks_header = |line: &str| {
        let header =
            line.split_once("fatal error: ").map(|(_, rest)| rest.trim_start_matches('\''));
        header.is_some_and(|header| SYSTEM_HEADERS.iter().any(|start| header.starts_with(start)))
    };
    errors
        .lines()
        .find(|line| lacks_header(line) || SIGNS_OF_LACK.iter().any(|sign| line.contains(sign)))
}

pub(super) fn cannot_build(cause: &str, stop: Stop) -> Error {
    let remedy = match try_tools(stop) {
        Err(error) => error.to_string(),
        Ok(()) => "it needs free space and memory, and what that line names".into(),
    };
    Error::environment(format!("this machine cannot build a kernel ({cause:.300}); {remedy}"))
}

/// Looks for each program, and has the compiler look for each header.
pub fn try_tools(stop: Stop) -> Result<()> {
    let lacks_header = |(header, _): &(&str, &str)| {
        tool::command("gcc", "gcc")
            .and_then(|mut gcc| {
                gcc.args(["-E", "-o", "/dev/null", "-include", header, "-x", "c", "/dev/null"]);
                tool::run(gcc, stop)
            })
            .is_err()
    };
    let programs = PROGRAMS.into_iter().filter(|name| tool::locate(name).is_none());
    let (lacking, packages): (Vec<_>, Vec<_>) =
        programs.map(|name| (name, name)).chain(HEADERS.into_iter().filter(lacks_header)).unzip();
    agent::wait::check_stop(stop)?;
    match lacking.is_empty() {
        true => Ok(()),
        false => Err(Error::environment(format!(
            "this machine lacks {}; {}",
            lacking.join(", "),
            Distribution::here().remedy(&packages)
        ))),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_header_of_the_systems_is_the_machines_lack_and_one_of_the_trees_is_not() {
        for (errors, is_lack) in [
            (
                "certs/extract-cert.c:21:10: fatal error: openssl/bio.h: No such file or directory",
                true,
            ),
            ("sign-file.c:25:10: fatal error: 'openssl/opensslv.h' file not found", true),
            ("objtool/elf.h:10:10: fatal error: gelf.h: No such file or directory", true),
            ("BTF: .tmp_vmlinux.btf: pahole (pahole) is not available", true),
            ("fs/binfmt_elf.c:9:10: fatal error: asm/elf.h: No such file or directory", false),
            ("mm/filemap.c:1:1: error: unknown type name 'folio'", false),
        ] {
            assert_eq!(super::lack_in(errors).is_some(), is_lack, "{errors}");
        }
    }
}
