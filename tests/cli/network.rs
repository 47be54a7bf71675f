//! Distant clients, in a guest's virtual time.

use crate::guest::write_experiment;
use crate::support::Sandbox;

const RTT_MS: f64 = 80.0;

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn transfers_take_their_round_trips_and_both_kinds_of_tcp_meet_the_same_losses() {
    let sandbox = Sandbox::new();
    let bbr = "label = 'bbr'; set.'net.ipv4.tcp_congestion_control' = 'bbr'";
    let network = "network = { rtt = '80ms', loss = '1%', bandwidth = '100Mbit/s' }";
    write_experiment(&sandbox, "5M", network, &["label = 'cubic'", bbr]);
    let text = sandbox.run("run e.toml", &[0]).out;
    assert!(text.contains("last_byte_ms/large-new"), "{text}");
    let both = |metric: &str| {
        let mut values = sandbox.values(metric);
        values.sort_by(f64::total_cmp);
        <[f64; 2]>::try_from(values).unwrap()
    };
    for (connection, round_trips) in [("new", 2.0), ("used", 1.0)] {
        let times = both(&format!("first_byte_ms/small-{connection}"));
        let is_near = |ms: &f64| (0.0..0.3).contains(&(ms / RTT_MS - round_trips));
        assert!(times.iter().all(is_near), "{connection}: {times:?}");
    }
    let [quick, slow] = both("last_byte_ms/large-new");
    assert!(quick > 7.0 * RTT_MS && slow > 1.5 * quick, "{quick}, {slow}");
    // A large reply has 637 segments.
    let [fewer, more] = both("retransmissions/large");
    assert!(fewer > 4.0 && more < 9.0 && more < 1.2 * fewer, "{fewer}, {more}");
    // A window of 256 KiB at most takes 16 round trips over 4 MB.
    assert!(both("receive_ms/fetch-rcvbuf-mtu9000")[0] > 16.0 * RTT_MS);
    // A send buffer of 16 KiB takes over a hundred round trips for 2 MB.
    assert!(both("send_ms/lossy-sndbuf")[0] > 50.0 * RTT_MS);
    assert!(both("send_ms/lossy")[0] < 50.0 * RTT_MS);
    assert!(sandbox.read("coldserve-run-1.html").contains("congestion control goes from"));
}

#[test]
fn what_cannot_run_over_a_network_is_refused() {
    let sandbox = Sandbox::new();
    let guest = "[[target]]\nkind = 'vm'\nkernel = 'k'\n";
    for (top, load, targets, cause) in [
        ("", "network = {}", "", "give a `kernel`"),
        ("", "network = {}", &*format!("{guest}clock = 'time'"), "and no `clock`"),
        ("", "network.rtt = '1ms'", guest, "from 5ms to 2s"),
        ("", "network.loss = '50%'", guest, "at most 10%"),
        ("", "network.bandwidth = '9kbit/s'", guest, "at least 256kbit/s"),
        ("", "network.jitter = '1ms'", guest, "jitter"),
        ("", "network = {}, rates = [5]", guest, "`rates` is not for a trial over a `network`"),
        ("probes = ['ops']", "network = {}", guest, "a file of their own"),
    ] {
        sandbox.attempt(format!("{top}\nload = {{ {load} }}\n{targets}"), &[2]).complains(cause);
    }
}
