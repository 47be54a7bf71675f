use super::*;

const SOUND: &str = r#"name = "é"
[fileset]
size = "1GiB"

[load]
rates = [1000, "2k"]
timeout = "2s"

[[server]]
arch = "event"
workers = 2

[[target]]
kind = "local"
memory = "128MiB"
disk = { iops = 500 }
"#;

fn read(bytes: impl AsRef<[u8]>) -> Result<Experiment> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytes).unwrap();
    Experiment::read(file.path())
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let utf16: Vec<u8> =
        format!("\u{feff}{SOUND}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows_1252: Vec<u8> = SOUND.chars().map(|c| c as u8).collect();
    assert!(read(windows_1252).err().unwrap().to_string().contains("not text in UTF-8"));
    let respelled =
        ["128M", "128 MiB", "128mib"].map(|size| SOUND.replace("128MiB", size).into_bytes());
    let windows = format!("\u{feff}{}", SOUND.replace('\n', "\r\n")).into_bytes();
    for variant in [utf16, windows].into_iter().chain(respelled) {
        assert!(read(variant).unwrap().recogniser()(SOUND));
    }
    let mut is_it = read(SOUND).unwrap().recogniser();
    assert!(is_it(&SOUND.replace("[load]", "[load]\narrivals = 'constant' # as ever")));
    assert!(!is_it(&SOUND.replace("128MiB", "128MB")));
}

#[test]
fn a_mistake_is_told_with_its_place_and_fix() {
    for (right, wrong, expected) in [
        ("memory", "memroy", "line 15, column 1: unknown key `memroy`; the nearest is `memory`"),
        ("iops", "IOPS", "line 16, column 10: unknown key `IOPS`; the nearest is `iops`"),
        (
            "\"event\"",
            "\"threads\"",
            "line 10, column 8: unknown value `threads`; the nearest is `thread`",
        ),
        ("128MiB", "lots", "line 15, column 10: \"lots\" is not a size; write it like 128MiB"),
        ("\"128MiB\"", "128", "line 15, column 10: 128B of memory is too little"),
        ("workers = 2", "workers = 0", "line 11, column 11: workers must be from 1"),
        (
            "workers = 2",
            "workers = -2",
            "line 11, column 11: invalid value: integer `-2`, expected a whole number",
        ),
        ("\"event\"", "\"thread\"", "line 11, column 11: workers means nothing to `thread`"),
        (
            "\"event\"",
            "['event', 'uring']\nsend = 'mmap'",
            "`uring` cannot send with mmap: a page fault",
        ),
        (
            "\"event\"",
            "'nginx'\nadvice = 'random'",
            "line 11, column 10: advice cannot be set for `nginx`",
        ),
        ("workers = 2", "workers = [2, 2]", "the same as an earlier one"),
        ("\"2s\"", "\"0s\"", "line 7, column 11: the timeout must be above zero"),
        ("\"2k\"", "1000.0", "line 6, column 9: the rate 1000 is listed twice"),
        ("\"2k\"", "0", "line 6, column 16: \"0\" is not a rate above zero"),
        (
            "timeout = \"2s\"",
            "sessions = { mean_requests = 99 }",
            "line 7, column 30: sessions cannot have",
        ),
        (
            "timeout = \"2s\"",
            "body = 'a'\nbody_file = 'b'",
            "line 7, column 8: body and body file cannot",
        ),
        ("timeout = \"2s\"", "think = '1s'", "line 7, column 9: think is a pause in a wsesslog"),
        ("size = \"1GiB\"", "", "line 2, column 1: `size` is missing"),
        ("\"1GiB\"", "1GiB", "line 3, column 8"),
        ("[fileset]", "catalogue = false\n[fileset]", "the catalogue is part of the cache probe"),
    ] {
        let error = read(SOUND.replace(right, wrong)).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn every_shipped_experiment_is_sound() {
    Experiment::built_in().unwrap();
    let top = glob::Pattern::escape(env!("CARGO_MANIFEST_DIR"));
    let paths = glob::glob(&format!("{top}/../../experiments/**/*.toml")).unwrap();
    // The suite of regressions has a format of its own, and gives its workloads their kernel.
    let paths =
        paths.map(Result::unwrap).filter(|path| path.iter().all(|part| part != "regressions"));
    let sound =
        Vec::from_iter(paths.map(|path| Experiment::parse(Source::read(&path).unwrap()).unwrap()));
    assert!(sound.len() > 20);
    // A text that could not be written out again would never be recognised in a store.
    assert!(sound.iter().all(|one| one.recogniser()(&redact::experiment(&one.text))));
}

#[test]
fn lists_of_settings_are_swept_and_named_by_what_differs() {
    let lists = "arch = ['event', 'tokio', 'nginx']\nworkers = 2\nopen_files = [0, 10]";
    let experiment = read(SOUND.replace("arch = \"event\"\nworkers = 2", lists)).unwrap();
    let workload = &experiment.workload;
    let names: Vec<_> =
        workload.servers.iter().map(|server| workload.server_name(server)).collect();
    assert_eq!((names.len(), &names[3][..]), (6, "web/tokio/read-write/open_files=10"));
}

#[test]
fn a_presets_program_counts_only_where_it_tells_two_servers_apart() {
    let benchmarks = |programs: &[&str]| {
        let table = |program| format!("[[server]]\narch = 'nginx'\nprogram = '{program}'\n");
        let tables: String = programs.iter().map(table).collect();
        let experiment = read(format!("fileset.size = '5M'\nload.rates = [10]\n{tables}"))?;
        Ok::<Vec<_>, Error>(
            experiment.planned_benches().iter().map(|bench| bench.benchmark()).collect(),
        )
    };
    let both = benchmarks(&["nginx", "/opt/nginx"]).unwrap();
    assert_eq!(both[1].name, "web/nginx/sendfile-nonblocking/program=/opt/nginx/10");
    assert_eq!(both[..1], benchmarks(&["/opt/nginx"]).unwrap());
    assert!(benchmarks(&["/opt/nginx", "/opt/nginx"]).is_err());
}
