//! Requests about the server or the command that a trial measures.

use std::time::Duration;

use fileset::FileSet;
use server_variants::{Stats, Tls};
use trial::{Error, Measurement, Result};

use super::Service;
use crate::protocol::requests::*;
use crate::spec::counters::Readings;
use crate::spec::server::{Observed, Outside, Provisions, Server};
use crate::spec::{Isolation, Limits, Place, Ran};
use crate::subject::command_process::CommandProcess;
use crate::subject::home::Home;
use crate::subject::sampler::Sampler;
use crate::subject::server_process::ServerProcess;
use crate::subject::{cache_model, preflight, private_files};
use crate::sys::{self, Tracer};

/// A server opens its sockets one straight after another.
const TIME_TO_OPEN_SOCKETS: Duration = Duration::from_millis(100);

impl Service {
    pub(super) fn start_server(
        &mut self,
        StartServer { server, place, provisions }: StartServer,
    ) -> Result<Started> {
        let home = self.checked_home(&server, &place, &provisions)?;
        let group = match self.guest.as_ref().is_some_and(|setup| setup.has_cgroup) {
            true => self.hierarchy.create_accounting(place.limits, &place.folder)?,
            false => self.hierarchy.create(place.limits, &place.folder)?,
        };
        let mut process = ServerProcess::spawn(server, home, &place, group)?;
        let (address, version) = process.await_start(self.stop)?;
        let pid = Some(process.confined.leader);
        let lets_writeback_pass = process.confined.lets_writeback_pass();
        let server = self.running.servers.add(process);
        Ok(Started { server, address, pid, version, lets_writeback_pass })
    }

    pub(super) fn check_server(&self, request: CheckServer) -> Result<()> {
        self.checked_home(&request.server, &request.place, &request.provisions).map(drop)
    }

    fn checked_home(
        &self,
        server: &Server,
        place: &Place,
        provisions: &Provisions,
    ) -> Result<Home> {
        if server.tls() == Tls::Kernel {
            tls::kernel::check()?;
        }
        let home = Home::new(server, place, provisions)?;
        match (server, home.isolation) {
            (Server::Outside(outside @ Outside::Configured { .. }), Isolation::Sandbox) => {
                home.test(outside, self.stop)?;
                self.check_listeners(server, place, provisions)?;
            }
            // Its preflight has shown that it starts with these very files.
            _ if sys::IS_LINUX
                && server.preflight().is_some()
                && home.isolation != Isolation::None => {}
            (Server::Outside(outside), _) => home.test(outside, self.stop)?,
            (Server::Own(_), _) => {}
        }
        Ok(home)
    }

    /// Starts the server without a network, and refuses it if it would listen on the real one for more than the load.
    fn check_listeners(
        &self,
        server: &Server,
        place: &Place,
        provisions: &Provisions,
    ) -> Result<()> {
        let mut home = Home::new(server, place, provisions)?;
        if let Some((sandbox, kit)) = home.sandbox.as_mut().zip(server.kit()) {
            sandbox.has_own_network = true;
            private_files::write_hosts(&sandbox.root, &kit.code())?;
        }
        let group = self.hierarchy.create(Limits::default(), &place.folder)?;
        let mut process = ServerProcess::spawn(server.clone(), home, place, group)?;
        let (address, _) = process.await_start(self.stop)?;
        std::thread::sleep(TIME_TO_OPEN_SOCKETS);
        let listeners = sys::sandbox::listeners(process.confined.process.id());
        match listeners.iter().find(|own| own.port() != address.port() && !own.ip().is_loopback()) {
            None => Ok(()),
            Some(other) => Err(Error::input(format!(
                "the configuration also listens on {other}, which on a remote target is for real; \
                 have it listen only on {{address}}:{{port}}, or use a local or vm target"
            ))),
        }
    }

    pub(super) fn try_server(&self, request: TryServer) -> Result<Observed> {
        preflight::observe(request, &self.hierarchy, self.stop)
    }

    pub(super) fn count_kernel_tls(&self, _: CountKernelTls) -> Result<Option<u64>> {
        Ok(tls::kernel::connections())
    }

    pub(super) fn prepare_command(
        &mut self,
        PrepareCommand { command, place }: PrepareCommand,
    ) -> Result<Prepared> {
        self.ballast.freeze()?;
        let group = self.hierarchy.create(place.limits, &place.folder)?;
        let process = CommandProcess::spawn(&command, &place, group)?;
        let pid = Some(process.confined.process.id());
        Ok(Prepared { command: self.running.commands.add(process), pid })
    }

    pub(super) fn run_command(&mut self, RunCommand { command }: RunCommand) -> Result<Ran> {
        self.running.commands.get(command)?.run(self.stop)
    }

    pub(super) fn throttle(&mut self, Throttle { disk }: Throttle) -> Result<()> {
        let servers = self.running.servers.all().map(|server| &server.confined);
        let commands = self.running.commands.all().map(|command| &command.confined);
        servers.chain(commands).try_for_each(|confined| confined.throttle(disk))
    }

    pub(super) fn limit_cache(&mut self, LimitCache { server, bytes }: LimitCache) -> Result<bool> {
        self.running.servers.get(server)?.confined.group.limit_cache(bytes)
    }

    pub(super) fn evict_cache(&mut self, EvictCache { server }: EvictCache) -> Result<bool> {
        self.running.servers.get(server)?.confined.group.evict_cache()
    }

    pub(super) fn server_stats(&mut self, request: ServerStats) -> Result<Option<Stats>> {
        self.running.servers.get(request.server)?.stats()
    }

    pub(super) fn start_sampling(&mut self, request: StartSampling) -> Result<SamplerId> {
        self.ballast.freeze()?;
        let sources = self.running.servers.get(request.server)?.confined.counter_sources();
        let sampler = Sampler::start(sources, request.window, self.stop)?;
        // A count takes single readings, and its hook runs on through them.
        if !request.window.is_zero() {
            self.running.hooks.all().for_each(|hook| hook.end_after(request.window));
        }
        Ok(self.running.samplers.add(sampler))
    }

    pub(super) fn finish_sampling(&mut self, request: FinishSampling) -> Result<Readings> {
        self.running.samplers.take(request.sampler)?.finish()
    }

    pub(super) fn start_tracing(&mut self, request: StartTracing) -> Result<TracerId> {
        let server = &self.running.servers.get(request.server)?.confined;
        let tracer = Tracer::start(&FileSet::open(&server.place.folder)?, server.leader)?;
        Ok(self.running.tracers.add(tracer))
    }

    pub(super) fn finish_tracing(&mut self, request: FinishTracing) -> Result<Measurement> {
        self.running.tracers.take(request.tracer)?.finish()
    }

    pub(super) fn what_is_cached(&self, request: WhatIsCached) -> Result<Measurement> {
        if sys::hides_its_cache(&request.folder) {
            return Ok(Measurement::default());
        }
        cache_model::what_is_cached(&FileSet::open(&request.folder)?)
    }
}
