//! Users' logs, lists and tables of sizes, through the commands that read them.

use serde_json::json;

use crate::support::{Printed, Sandbox, codes};

fn line(path: &str, size: u64) -> String {
    format!("::1 - - [05/Mar/2024:10:00:00 +0000] \"GET {path} HTTP/1.1\" 200 {size}\n")
}

/// The requests that a load would make, one on each line.
fn requests(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox.run(&format!("load http://localhost/ {arguments} --write-wsesslog sent"), &[0]);
    sandbox.read("sent").replace("\n\n", "\n")
}

#[test]
fn logs_come_as_a_shell_gives_them_or_on_standard_input() {
    let sandbox = Sandbox::new();
    sandbox.write("log", line("/a", 1000));
    sandbox.write("log.1", line("/b", 5000));
    for (arguments, files) in [
        ("set --from-log log log.1", 2),
        ("--from-log log.1 --from-log log set", 2),
        ("--from-log log set", 1),
    ] {
        assert_eq!(
            sandbox.run(&format!("fileset create {arguments} --json"), &[0]).json()["files"],
            files
        );
    }
    assert_eq!(requests(&sandbox, "--replay log log.1"), "/a\n/b\n");

    let mut piped = sandbox.command("fileset create set --from-log - --json");
    piped.stdin(std::fs::File::open(sandbox.path("log.1")).unwrap());
    let made = Printed::expecting(piped.output().unwrap(), &[0]).json();
    assert_eq!(made["bytes"], 5000);
    assert_eq!(made["understood"]["formats"][0]["name"], "Common or Combined");
}

#[test]
#[ignore = "needs gzip, zstd, xz and bzip2"]
fn each_compressors_streams_are_read_to_the_last() {
    let sandbox = Sandbox::new();
    sandbox.write("log", line("/a", 1).repeat(1000));
    for program in ["gzip", "zstd", "pzstd", "xz", "bzip2"] {
        sandbox.shell(&format!("{program} -c <log >one; cat one one >packed"));
        let made = sandbox.run("fileset create set --from-log packed --json", &[0]).json();
        assert_eq!(made["lines_read"], 2000, "{program}");
        sandbox.shell("head -c -6 one >packed");
        sandbox.run("fileset create set --from-log packed", &[2]).complains("cut short");
    }
}

#[test]
fn a_plan_warns_of_files_too_large_for_the_cache_or_the_timeout_until_they_are_left_out() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "log",
        [line("/a", 1000), line("/film", 30 << 20), line("/disc", 90 << 20)].concat(),
    );
    let plan = |more: &str| {
        let target =
            "kind = 'local'\nmemory = '64M'\npressure = false\ndisk = { bandwidth = '10MB/s' }";
        sandbox.write("e.toml", format!("[fileset]\nlogs = ['log']\n{more}\n[[target]]\n{target}"));
        sandbox.run("run e.toml --dry-run --json", &[0]).json()
    };
    let warnings = plan("")["warnings"].clone();
    assert_eq!(codes(&warnings), ["files-too-large"; 2]);
    let message = |index: usize| warnings[index]["message"].as_str().unwrap();
    assert!(message(0).contains("cache") && message(0).contains("there are 1,"), "{warnings}");
    assert!(message(1).contains("timeout") && message(1).contains("there are 2,"), "{warnings}");
    let trimmed = plan("largest = '10M'");
    assert_eq!((&trimmed["warnings"], &trimmed["files"]), (&json!([]), &json!(1)));
}

#[test]
fn a_tables_columns_are_read_by_their_usual_names_or_named_as_ignored() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "size,files,owner,popularity\n1000,50,me,80\n6000,2,you,20\n");
    let made = sandbox.run("fileset create set --from-table t.csv --json", &[0]).json();
    assert_eq!(
        (&made["files"], made["mean_reply_bytes"].as_f64().unwrap().round()),
        (&json!(52), 2000.0)
    );
    assert_eq!(made["understood"]["formats"][0]["ignored_columns"], json!(["owner"]));

    sandbox.write("u.csv", "url,hits,title\n/a,9,A\n/b,0,B\n");
    assert_eq!(requests(&sandbox, "--urls u.csv -n 20"), "/a\n".repeat(20));
    let told = sandbox.run("load http://localhost/ --urls u.csv -n 1 --write-wsesslog sent", &[0]);
    told.complains("hits (as the weight)\n  ignored: title");
}

#[test]
fn an_ambiguous_list_is_refused_until_a_flag_settles_it() {
    let sandbox = Sandbox::new();
    for (list, mark, whole, parted) in [
        ("/items?ids=1,2\n/items?ids=3,4\n", "comma", "/items?ids=1,2\n", "/items?ids=1\n"),
        ("/to/1.5,2.5;3.5,4.5\n", "comma", "/to/1.5,2.5;3.5,4.5\n", "/to/1.5,2.5;3.5\n"),
        ("/Report 2024\n/a.html\n", "space", "/Report%202024\n", "/Report\n"),
    ] {
        sandbox.write("list", list);
        sandbox.run("load http://localhost/ --urls list", &[2]).complains("is ambiguous");
        assert!(requests(&sandbox, "--urls list -n 40 --url-weights none").contains(whole));
        assert!(
            requests(&sandbox, &format!("--urls list -n 40 --url-weights {mark}")).contains(parted)
        );
    }
    for list in ["/file1,5\n/b2,0\n", "/file1 5000\n/b 0", "GET http://elsewhere.example/file1\n"] {
        sandbox.write("list", list);
        assert_eq!(
            requests(&sandbox, "--urls list -R 120/m -d 2s"),
            "/file1\n".repeat(4),
            "{list}"
        );
    }
    sandbox.write("list", "HEAD /a\n");
    assert_eq!(requests(&sandbox, "--urls list -n 1"), "/a method=HEAD\n");
    sandbox.write("list", "POST /a\n");
    assert_eq!(requests(&sandbox, "--urls list -n 1 --body x"), "/a method=POST contents=\"x\"\n");
    sandbox.write("list", "POST /a\nX-Id: 7\n");
    sandbox.run("load http://localhost/ --urls list", &[2]).complains("line 2");
}

#[test]
fn a_session_log_that_httperf_would_refuse_comes_with_a_warning() {
    let sandbox = Sandbox::new();
    let doubts = |arguments: &str| {
        let command = format!("load http://localhost/{arguments} --write-wsesslog sent --json");
        codes(&sandbox.run(&command, &[0]).json()["warnings"]).len()
    };
    let long = |bytes: usize| "x".repeat(bytes - 1) + " -n 1";
    assert_eq!([" -n 1000", &long(9998)].map(doubts), [0, 0]);
    assert_eq!([" -n 1001", &long(9999), " -n 1 -X PATCH"].map(doubts), [1, 1, 1]);
}
