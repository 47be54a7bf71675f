use super::*;
use crate::SECOND;

fn call(uri: &str, method: Option<&str>, body: Option<&str>) -> Call {
    Call { uri: uri.into(), method: method.map(Into::into), body: body.map(Into::into) }
}

#[test]
fn a_session_log_has_bursts_pauses_methods_and_bodies() {
    let text = "# first\n/a think=2.5\n\t/b\n# inside\n /é\n/a method=POST contents='x \\'y\\'\\\nz\\t'\n \n\n/b\n/b method=HEAD";
    let List::Sessions { calls, sessions } = wsesslog::parse(text, SECOND).unwrap() else {
        panic!()
    };
    assert_eq!(
        calls[2..4],
        [call("/%C3%A9", None, None), call("/a", Some("POST"), Some("x 'y'\nz\t"))]
    );
    let steps = |session: &Vec<Step>| {
        session.iter().map(|step| (step.call, step.pause)).collect::<Vec<_>>()
    };
    assert_eq!(
        sessions.iter().map(steps).collect::<Vec<_>>(),
        [
            vec![(0, Some(0)), (1, Some(0)), (2, None), (3, Some(2_500_000_000))],
            vec![(1, Some(0)), (4, Some(SECOND))]
        ]
    );
}

#[test]
fn a_mistake_in_a_session_log_is_told_with_its_line() {
    for (text, cause) in [
        ("/a contents=x\\\ny\n/b thinks=1", "line 3: \"thinks\" is none of"),
        ("/a think=soon", "line 1: \"soon\" is not a time"),
        ("\n/a contents='open\n'", "line 2: a ' is never closed"),
        ("/a method='A B'", "is not a method"),
        ("a.html", "neither / nor http://"),
        ("# nothing\n", "no session"),
    ] {
        let error = wsesslog::parse(text, 0).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_list_of_urls_means_the_same_however_it_was_saved() {
    let expected = List::Weighted {
        calls: vec![call("/a,1", None, None), call("/?q", None, None)],
        weights: vec![0.5, 1.0],
    };
    for text in [
        "# mine\n/a,1 0.5\n\nhttp://elsewhere.example?q#top\n",
        "/a,1\t0,5\n/?q\t1",
        "\"/a,1\",0.5\n,\n/?q,",
        "/a,1;0,5\n/?q;1",
        "My list;\nWeight;URL\n0,5;/a,1\n;/?q",
    ] {
        assert_eq!(urls::parse(text, None).map(|(list, _)| list).as_ref(), Ok(&expected), "{text}");
    }
    for (text, cause) in [
        ("/a\n/b c", "line 2: \"c\" is not a weight"),
        ("url\n/a\nb", "line 3"),
        ("/a 0", "above zero"),
    ] {
        assert!(urls::parse(text, None).unwrap_err().to_string().contains(cause), "{text}");
    }
}

#[test]
fn a_wlog_keeps_its_order() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |bytes: &[u8]| {
        std::fs::write(file.path(), bytes).map(|()| Playlist::of_wlog(file.path())).unwrap()
    };
    let calls = vec![call("/b", None, None), call("/%FF", None, None)];
    assert_eq!(
        *read(b"/b\0/\xff\0/b\0\n").unwrap().0,
        List::InTurn { calls, order: vec![0, 1, 0] }
    );
    assert!(read(b"/a\0/b\n/c\n").unwrap_err().to_string().contains("entry 2"));
}
