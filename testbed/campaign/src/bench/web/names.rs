//! The names and parameters that web trials are stored under.

use agent::spec::server::Server;
use trial::{Benchmark, Facts, redact};

use super::Workload;

impl Workload {
    /// The server's name, such as `web/event/read-write`, with the settings that tell it from its
    /// like in this experiment.
    pub(crate) fn server_name(&self, server: &Server) -> String {
        let alike = self.servers.iter().filter(|other| other.family() == server.family());
        let alike: Vec<Facts> = alike.map(|other| self.server_parameters(other)).collect();
        let own = self.server_parameters(server).into_iter();
        let telling =
            own.filter(|(key, value)| alike.iter().any(|other| other.get(key) != Some(value)));
        telling.fold(format!("web/{}", server.family()), |name, (key, value)| {
            format!("{name}/{key}={value}")
        })
    }

    /// A preset's program counts only where nothing else tells two servers apart, since a server's
    /// path may differ between the systems that are compared.
    fn server_parameters(&self, server: &Server) -> Facts {
        let mut parameters = server.parameters();
        if let Some(program) = server.chosen_program()
            && self.servers.iter().filter(|other| other.parameters() == parameters).count() > 1
        {
            parameters.insert("program".into(), program.into());
        }
        redact::facts(&mut parameters);
        parameters
    }

    pub(super) fn benchmark(
        &self,
        kind: &str,
        server: &Server,
        (key, last): (&str, String),
    ) -> Benchmark {
        let name = format!("{}/{last}", self.server_name(server).replacen("web", kind, 1));
        let mut parameters = self.server_parameters(server);
        parameters.extend(self.load_parameters.clone());
        parameters.extend([("kind".into(), kind.into()), (key.into(), last)]);
        Benchmark::new(name, parameters)
    }
}
