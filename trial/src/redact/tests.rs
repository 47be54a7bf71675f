use super::*;

/// `secret` must go and `kept` must stay, and a second pass must change nothing.
#[track_caller]
fn assert_redacts(redact: fn(&str) -> String, own: &str, kept: &str) {
    let redacted = redact(own);
    assert!(!redacted.contains("swordfish") && redacted.contains(kept), "{redacted}");
    assert_eq!(redact(&redacted), redacted);
    assert_ne!(redact(&own.replace("swordfish", "sailfish")), redacted);
}

#[test]
fn a_value_in_a_known_place_goes_whatever_it_looks_like() {
    assert_redacts(command, "mysql -u root -pswordfish", "mysql ");
    assert_redacts(command, "PASS=swordfish ./bench", "");
    assert_redacts(header, "X-Anything: swordfish", "X-Anything: ");
    assert_redacts(url, "/a?page=2&q=swordfish", "/a?page=2&q=");
    assert_redacts(url, "/a?swordfish", "/a?");
    assert_redacts(boot_arguments, r#"quiet x=swordfish y="a swordfish" mem=1G"#, "quiet x=");
    assert_redacts(remote_kernel, "6.1 #1 SMP ro iscsi=swordfish", "6.1 #1 SMP ro ");
    assert_redacts(remote_kernel, "9.3-* after ipmitool -P swordfish", "after ipmitool ");
}

#[test]
fn what_explains_a_result_stays() {
    let arguments = "console=ttyS0 quiet panic=-1 mitigations=off transparent_hugepage=madvise mem=512M isolcpus=1,3-5 nospectre_v2 a.b=0";
    assert_eq!(boot_arguments(arguments), arguments);
    let simple = "sysbench memory --threads=16 --block-size=4K run >/dev/null";
    assert_eq!(command(simple), simple);
    assert_eq!(header("Host: example.com"), "Host: example.com");
    let message = "is it safe? run `coldserve vet kernels/linux-6.?.deb --new-append preempt=full` on http://a/b";
    assert_eq!(text(message), message);
}

#[test]
fn other_text_loses_the_usual_shapes_of_secrets() {
    for own in [
        "cloning https://me:swordfish@example.com/linux.git",
        r#"request: "GET /a?sig=swordfish HTTP/1.1""#,
        "sent Authorization: Basic swordfish\nand more",
        "\"Authorization Bearer swordfish\" is not a header",
        "export DB_PASSWORD='swordfish'",
        "coldserve vet a b --new-append 'quiet x=swordfish' --tune",
        "coldserve probe cache '--append=quiet x=swordfish'",
        "[0.1] Kernel command line: ro x=swordfish\n",
        "boot arguments that it does not know: pw=swordfish; check them",
        "  kernel.command_line = ro x=swordfish\n",
    ] {
        assert_redacts(text, own, "");
    }
}

#[test]
fn an_experiment_keeps_all_but_its_secrets() {
    let own = "# What it is for.\n[load]\nrates = [1]\nheaders = [\n  'Host: a',\n  # 'X-Old: swordfish',\n  'X-New: swordfish',\n]\n\
        body = \"\"\"\nswordfish\"\"\"\n# run = 'x swordfish'\n# body = \"\"\"\n# swordfish\"\"\"\n[[target]]\nappend = ['a=swordfish']\nset.net.ipv4.tcp_fastopen_key = 'swordfish'\n";
    assert_redacts(
        experiment,
        own,
        "# What it is for.\n[load]\nrates = [1]\nheaders = [\n  'Host: a',",
    );
    assert!(first_redacted(own).is_none() && first_redacted(&experiment(own)).is_some());
}

#[test]
fn a_secret_that_a_program_prints_again_goes_too() {
    let secrets =
        Secrets::of("run = 'bench --threads 16 --password=swordfish Tr0ub4dor /var/data'");
    let printed = secrets.redact_text("bench: 16 threads in /var/data as swordfish, Tr0ub4dor");
    assert_eq!(
        printed,
        format!("bench: 16 threads in /var/data as {}, {}", value("swordfish"), value("Tr0ub4dor"))
    );
}

#[test]
fn so_does_one_of_any_shape_after_a_flag_or_in_a_header() {
    let own = r#"run = "x -pSw0rd1 -u admin:correcthorse --key 12345678 'a!b$c#d'"
        headers = ["X-Tenant: batterystaple"]"#;
    let secrets = ["Sw0rd1", "correcthorse", "12345678", "a!b$c#d", "batterystaple"];
    let printed = Secrets::of(own).redact_text(&secrets.join(" ")) + &lines_to_quote(own);
    assert_eq!(secrets.map(|secret| printed.contains(secret)), [false; 5], "{printed}");
}

#[test]
fn a_log_line_keeps_its_shape_and_length() {
    assert_eq!(
        log_line(b"10.1.2.3 - b\xc3\xa9a\xff \"GET /?t=9\""),
        b"00.0.0.0 - xxxxx \"xxx /?x=0\""
    );
}
