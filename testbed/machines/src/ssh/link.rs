//! A way to run shell scripts on another machine: ssh, or Slurm's srun.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use agent::Stop;
use agent::process::{Process, Spawned, Tail, tool};
use agent::sys;
use trial::{Error, Result};

/// Whatever the login shell is, csh included, it sees only this. The script is the first line of
/// input, of which `read` takes no byte too many.
const READ_A_LINE_AND_RUN_IT: &str = r#"IFS= read -r line; eval "$line""#;
/// Old shells have no `printf`, and an ordinary user's path lacks `sysctl`.
const PRELUDE: &str = "nl=$(echo; echo x); nl=${nl%x}; PATH=$PATH:/sbin:/usr/sbin:/usr/local/sbin; export PATH LC_ALL=C";
/// ssh takes the first value that it sees, so the user's own options come before these. They only
/// bound waits, and leave host keys to the user's configuration.
const SSH_OPTIONS: [&str; 4] =
    ["BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=4"];
/// A guest's host key is its own, and no other machine can be at its address.
pub(crate) const ANY_HOST_KEY: [&str; 3] =
    ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oLogLevel=ERROR"];
/// These suit every sshd since FreeBSD 8.0's, and leave out the key exchanges that are slow to emulate.
const ANY_AGE: [&str; 3] = [
    "-oKexAlgorithms=ecdh-sha2-nistp256,diffie-hellman-group14-sha1",
    "-oHostKeyAlgorithms=+ssh-rsa",
    "-oPubkeyAcceptedKeyTypes=+ssh-rsa",
];
const SCRIPT_TIMEOUT: Duration = Duration::from_secs(360);

/// One word for the shell, on one line.
pub(crate) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''").replace('\n', r#"'"$nl"'"#))
}

#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub name: String,
    /// The program's name, and Debian's package that has it.
    program: (&'static str, &'static str),
    arguments: Vec<String>,
    /// A process in the network namespace from which the machine is reached.
    pub namespace: Option<u32>,
}

impl Link {
    pub(crate) fn ssh(host: &str, options: &[String]) -> Self {
        let own = SSH_OPTIONS.iter().map(|option| format!("-o{option}"));
        let rest =
            ["-T", "--", host, &format!("sh -c '{READ_A_LINE_AND_RUN_IT}'")].map(String::from);
        let arguments = options.iter().cloned().chain(own).chain(rest).collect();
        Self { name: host.into(), program: ("ssh", "openssh-client"), arguments, namespace: None }
    }

    /// To a guest of coldserve's, at `port` of the loopback of `namespace`. None of the user's
    /// configuration or keys has a part in it.
    pub(crate) fn with_key(port: u16, key: &Path, namespace: Option<u32>) -> Self {
        let own = ["-F/dev/null", "-oIdentitiesOnly=yes", "-oIdentityAgent=none", "-oUser=root"];
        let options = own.into_iter().chain(ANY_HOST_KEY).chain(ANY_AGE).map(String::from);
        let key = format!("-oIdentityFile=\"{}\"", key.display()).replace('%', "%%");
        let options: Vec<_> = options.chain([format!("-p{port}"), key]).collect();
        Self { name: "the guest".into(), namespace, ..Self::ssh("127.0.0.1", &options) }
    }

    pub(crate) fn srun(node: &str, options: &[String]) -> Self {
        let own = [
            "--nodes=1",
            "--ntasks=1",
            "--quiet",
            "--immediate=100",
            "--job-name=coldserve",
            &format!("--nodelist={node}"),
        ]
        .map(String::from);
        // srun takes the last value that it sees.
        let arguments = own
            .into_iter()
            .chain(options.iter().cloned())
            .chain(["sh", "-c", READ_A_LINE_AND_RUN_IT].map(String::from));
        Self {
            name: node.into(),
            program: ("srun", "slurm-client"),
            arguments: arguments.collect(),
            namespace: None,
        }
    }

    fn command(&self) -> Result<Command> {
        let mut command = tool::command(self.program.0, self.program.1)?;
        if let Some(owner) = self.namespace {
            sys::network::join(&mut command, owner)?;
        }
        sys::confine(&mut command, Vec::new(), &[]);
        Ok(command)
    }

    /// The name or address that ssh would connect to, after the user's configuration.
    pub(crate) fn real_host(&self, stop: Stop) -> Result<String> {
        let mut command = self.command()?;
        command.arg("-G").args(&self.arguments);
        let settings = tool::run(command, stop)?;
        Ok(settings
            .lines()
            .find_map(|line| line.strip_prefix("hostname "))
            .unwrap_or(&self.name)
            .to_owned())
    }

    /// Starts a script of one line. What is written to the result is its input.
    pub(crate) fn open(&self, script: &str) -> Result<Spawned> {
        let mut command = self.command()?;
        command.args(&self.arguments);
        let (process, mut input, output) = Process::spawn_lasting(command)?;
        // If this fails the link is gone, and its end will tell why.
        let _ = writeln!(input, "{PRELUDE}; {script}");
        Ok((process, input, output))
    }

    /// Returns the script's output.
    pub(crate) fn run(&self, script: &str, stop: Stop) -> Result<String> {
        self.feed(script, stop, |_| Ok(()))
    }

    pub(crate) fn feed(
        &self,
        script: &str,
        stop: Stop,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<String> {
        self.feed_within(SCRIPT_TIMEOUT, script, stop, write)
    }

    /// The time starts when the input has been written.
    pub(crate) fn feed_within(
        &self,
        longest: Duration,
        script: &str,
        stop: Stop,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<String> {
        let (process, input, output) = self.open(script)?;
        let (output, mut input) =
            (Tail::follow(output, tool::OUTPUT_BYTES_KEPT)?, BufWriter::new(input));
        let written = write(&mut input).and_then(|()| input.flush());
        drop(input);
        let name = format!("{} to {}", self.program.0, self.name);
        let [output, _] = tool::finish(process, &output, &name, longest, stop)?;
        written.map(|()| output).map_err(|error| {
            Error::environment(format!("{name} took only part of its input: {error}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_reaches_the_script_as_it_is_and_so_does_the_input_after_it() {
        let arguments = ["-c", READ_A_LINE_AND_RUN_IT].map(String::from).into();
        let link =
            Link { name: "here".into(), program: ("sh", "dash"), arguments, namespace: None };
        let text = "-a 'b' \"c\" $(d) `e` \\ !f;\n\n*g";
        let script = format!("printf %s {}; cat", quote(text));
        assert_eq!(
            link.feed(&script, &agent::NEVER, |input| input.write_all(b"+")),
            Ok(format!("{text}+"))
        );
    }
}
