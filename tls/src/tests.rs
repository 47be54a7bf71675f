//! Our records against rustls's own, and our two ends against each other.

use std::io::{Read, Write};

use rustls::crypto::ring::ALL_CIPHER_SUITES;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, SignatureAlgorithm};

use super::*;

fn identity() -> Identity {
    Identity::make(&["localhost".into(), "::1".into()]).unwrap()
}

fn offer(trust: Trust) -> Offer {
    Offer { name: "localhost", trust, version: None, protocol: "http/1.1", resumes: true }
}

struct End {
    channel: Channel,
    held: Vec<u8>,
    output: Vec<u8>,
    plaintext: Vec<u8>,
}

impl End {
    fn new(start: impl FnOnce(&mut Vec<u8>) -> Result<Channel, Failure>) -> Self {
        let mut output = Vec::new();
        Self { channel: start(&mut output).unwrap(), held: vec![], output, plaintext: vec![] }
    }

    /// Takes the bytes in pieces that never suit a record.
    fn take(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        for piece in bytes.chunks(if bytes.len() < 5000 { 3 } else { 40_009 }) {
            self.held.extend(piece);
            let opened = self.channel.open(&mut self.held, &mut self.output)?;
            self.plaintext.extend(&self.held[..opened.plaintext]);
            self.held.drain(..opened.used);
        }
        Ok(())
    }

    fn say(&mut self, bytes: &[u8]) {
        self.channel.seal(bytes, &mut self.output).unwrap();
    }
}

fn talk(client: &mut End, server: &mut End) -> Result<(), Failure> {
    while !client.output.is_empty() || !server.output.is_empty() {
        // The client hears of the server's failure by its alert.
        let _ = server.take(&std::mem::take(&mut client.output));
        client.take(&std::mem::take(&mut server.output))?;
    }
    Ok(())
}

fn meet(connector: &Connector, acceptor: &Acceptor) -> Result<(End, End), Failure> {
    let (mut client, mut server) =
        (End::new(|hello| connector.connect(hello)), End::new(|_| acceptor.accept()));
    talk(&mut client, &mut server).map(|()| (client, server))
}

#[test]
fn every_cipher_agrees_with_rustls_also_across_new_keys() {
    let (identity, text) = (identity(), Vec::from_iter((0..60_000).map(|n| (n % 251) as u8)));
    let suites = ALL_CIPHER_SUITES.iter();
    let suites =
        suites.filter(|suite| suite.usable_for_signature_algorithm(SignatureAlgorithm::ECDSA));
    assert_eq!(suites.clone().count(), 6);
    for &suite in suites {
        let mut provider = provider();
        provider.cipher_suites = vec![suite];
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[suite.version()])
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap()],
                PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap(),
            );
        let mut server = ServerConnection::new(config.unwrap().into()).unwrap();
        let connector = Connector::new(offer(Trust::Only(&identity.certificate))).unwrap();
        let (mut client, mut heard) = (End::new(|hello| connector.connect(hello)), Vec::new());
        for round in 0..5 {
            if round >= 3 {
                // It fails for TLS 1.2, which has no new keys.
                assert_eq!(server.refresh_traffic_keys().is_ok(), suite.tls13().is_some());
                server.writer().write_all(&text).unwrap();
                client.say(&text);
            }
            let (sent, mut reply) = (std::mem::take(&mut client.output), Vec::new());
            let mut unread = &sent[..];
            while !unread.is_empty() {
                server.read_tls(&mut unread).unwrap();
                server.process_new_packets().unwrap();
                let _ = server.reader().read_to_end(&mut heard);
            }
            while server.write_tls(&mut reply).unwrap() > 0 {}
            client.take(&reply).unwrap();
        }
        assert!(heard == text.repeat(2) && client.plaintext == heard, "{suite:?}");
    }
}

#[test]
fn sessions_are_resumed_only_if_asked() {
    let acceptor = Acceptor::new(&identity(), false).unwrap();
    for version in [Version::Tls12, Version::Tls13] {
        for resumes in [true, false] {
            let offer = Offer { version: Some(version), resumes, ..offer(Trust::Anyone) };
            let connector = Connector::new(offer).unwrap();
            let terms = || meet(&connector, &acceptor).unwrap().0.channel.terms().unwrap();
            let [first, second] = [terms(), terms()];
            assert_eq!((first.version, first.is_resumed), (version, false));
            assert_eq!(second.is_resumed, resumes);
        }
    }
}

#[test]
fn a_server_follows_its_clients_new_keys() {
    let connector = Connector::new(offer(Trust::Anyone)).unwrap();
    let (mut client, mut server) =
        meet(&connector, &Acceptor::new(&identity(), false).unwrap()).unwrap();
    client.channel.ask_for_new_keys(&mut client.output).unwrap();
    client.say(b"ping");
    talk(&mut client, &mut server).unwrap();
    server.say(b"pong");
    talk(&mut client, &mut server).unwrap();
    assert_eq!([server.plaintext, client.plaintext], [b"ping", b"pong"]);
}

#[test]
fn a_flaw_is_told_in_words() {
    let (own, other) = (identity(), identity());
    let acceptor = Acceptor::new(&own, false).unwrap();
    let trusting = offer(Trust::Only(&own.certificate));
    let try_with = |offer| meet(&Connector::new(offer).unwrap(), &acceptor).map(drop);
    assert_eq!(try_with(Offer { name: "::1", ..trusting }), Ok(()));
    for (offer, words) in [
        (offer(Trust::Only(&other.certificate)), "signed by no one trusted"),
        (Offer { name: "example.org", ..trusting }, "is not for example.org"),
        (Offer { protocol: "h2", ..trusting }, "does not offer this version of HTTP"),
    ] {
        let failure = try_with(offer).unwrap_err().to_string();
        assert!(failure.contains(words), "{failure}");
    }
    assert!(Connector::new(offer(Trust::Only("text"))).is_err());
    assert!(Acceptor::new(&Identity { key: other.key, ..own }, false).is_err());
}

#[test]
fn a_trusted_certificate_may_call_itself_an_authority_but_must_be_in_date() {
    for (last_year, flaw) in [(4000, None), (2001, Some("has expired"))] {
        let key = rcgen::KeyPair::generate().unwrap();
        let mut request = rcgen::CertificateParams::new(["localhost".into()]).unwrap();
        request.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        request.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let certificate = request.self_signed(&key).unwrap().pem();
        let connector = Connector::new(offer(Trust::Only(&certificate))).unwrap();
        let acceptor = Acceptor::new(&Identity { certificate, key: key.serialize_pem() }, false);
        let failure = meet(&connector, &acceptor.unwrap()).err();
        assert_eq!(failure.is_some(), flaw.is_some(), "{failure:?}");
        assert!(failure.zip(flaw).is_none_or(|(told, flaw)| told.to_string().contains(flaw)));
    }
}

#[test]
fn no_changed_bit_yields_other_plaintext() {
    let acceptor = Acceptor::new(&identity(), false).unwrap();
    for version in [Version::Tls12, Version::Tls13] {
        let connector = Connector::new(Offer { version: Some(version), ..offer(Trust::Anyone) });
        for place in 0..26 {
            let (mut client, mut server) = meet(connector.as_ref().unwrap(), &acceptor).unwrap();
            server.say(b"good");
            let first = server.output.len();
            server.say(b"more");
            server.output[first + place] ^= 4;
            let opened = client.channel.open(&mut server.output, &mut Vec::new()).unwrap();
            assert_eq!(&server.output[..opened.plaintext], b"good", "{version:?} {place}");
        }
    }
}
