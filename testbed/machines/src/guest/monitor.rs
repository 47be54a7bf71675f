//! QEMU's machine protocol, for pausing a guest, for its disk and for its count of instructions.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use agent::spec::Disk;
use serde_json::{Value, json};
use trial::units::Bandwidth;
use trial::{Error, Result};

const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Reads {
    pub(crate) requests: u64,
    pub(crate) bytes: u64,
}

pub(super) struct Monitor {
    stream: BufReader<UnixStream>,
    /// The greeting waits for the first command, so that starting a guest waits for nothing.
    has_greeted: bool,
}

impl Monitor {
    pub(super) fn new(stream: UnixStream) -> Result<Self> {
        stream.set_read_timeout(Some(REPLY_TIMEOUT))?;
        Ok(Self { stream: BufReader::new(stream), has_greeted: false })
    }

    /// The guest's clocks stand still too.
    pub(super) fn pause(&mut self) -> Result<()> {
        self.execute("stop", &json!({})).map(drop)
    }

    pub(super) fn resume(&mut self) -> Result<()> {
        self.execute("cont", &json!({})).map(drop)
    }

    /// Each of the guest's disks has that much to itself. A system that coldserve took over is
    /// spared, as a Linux guest's initramfs is.
    pub(super) fn throttle(&mut self, disk: Disk, writes: Option<Bandwidth>) -> Result<()> {
        let devices = self.execute("query-block", &json!({}))?;
        let devices = devices.as_array().into_iter().flatten();
        for device in devices.filter(|device| device["device"] != super::qemu::SYSTEM_DRIVE) {
            let limits = json!({
                "id": device["qdev"],
                "iops": disk.iops.map_or(0, |iops| iops.get()),
                "bps": disk.bandwidth.map_or(0, |bandwidth| bandwidth.0),
                "iops_rd": 0, "iops_wr": 0, "bps_rd": 0,
                "bps_wr": writes.map_or(0, |bandwidth| bandwidth.0),
            });
            self.execute("block_set_io_throttle", &limits)?;
        }
        Ok(())
    }

    /// Those of one drive, or else of all.
    pub(super) fn reads(&mut self, drive: Option<&str>) -> Result<Reads> {
        let disks = self.execute("query-blockstats", &json!({}))?;
        // A snapshot has the name as a device's, and any other drive as a node's.
        let is_wanted = |disk: &&Value| {
            drive.is_none_or(|name| disk["device"] == name || disk["node-name"] == name)
        };
        let disks = Vec::from_iter(disks.as_array().into_iter().flatten().filter(is_wanted));
        let total = |key| disks.iter().map(|disk| disk["stats"][key].as_u64()).sum::<Option<u64>>();
        let reads = total("rd_operations").zip(total("rd_bytes"));
        reads
            .filter(|_| drive.is_none() || !disks.is_empty())
            .map(|(requests, bytes)| Reads { requests, bytes })
            .ok_or_else(|| Error::environment("QEMU counts no reads for the disk"))
    }

    pub(super) fn instructions(&mut self) -> Result<u64> {
        let count = self.execute("query-replay", &json!({}))?["icount"].as_u64();
        count.ok_or_else(|| Error::environment("QEMU counts no instructions; use 5.2 or later"))
    }

    fn execute(&mut self, command: &str, arguments: &Value) -> Result<Value> {
        if !std::mem::replace(&mut self.has_greeted, true) {
            self.execute("qmp_capabilities", &json!({}))?;
        }
        // QEMU ends when its guest panics, so its loss is the subject's fault.
        let lost = |cause| Error::subject(format!("QEMU did not answer {command}: {cause}"));
        agent::lines::send(
            self.stream.get_mut(),
            &json!({ "execute": command, "arguments": arguments }),
        )
        .map_err(lost)?;
        // The greeting and events come on the same stream.
        for line in (&mut self.stream).lines() {
            let mut message: Value = serde_json::from_str(&line.map_err(lost)?).unwrap_or_default();
            if let Some(result) = message.get_mut("return") {
                return Ok(result.take());
            } else if let Some(error) = message.get("error") {
                return Err(Error::environment(format!(
                    "QEMU refused {command}: {}",
                    error["desc"]
                )));
            }
        }
        Err(lost(std::io::ErrorKind::UnexpectedEof.into()))
    }
}
