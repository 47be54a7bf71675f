use trial::ErrorKind;

use super::*;

fn image(release: &str) -> Vec<u8> {
    let mut image = vec![0; 0x300];
    image[0x202..0x206].copy_from_slice(b"HdrS");
    image[0x20f] = 1;
    image.extend(format!("{release} (builder) #1").bytes());
    image
}

fn write_deb(folder: &Path, package: &str, files: &[(&str, &[u8])]) {
    let tar = |files: &[(&str, &[u8])]| {
        let mut tar =
            tar::Builder::new(flate2::write::GzEncoder::new(vec![], flate2::Compression::fast()));
        for (path, bytes) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o644);
            tar.append_data(&mut header, path, *bytes).unwrap();
        }
        tar.into_inner().unwrap().finish().unwrap()
    };
    let control = format!("Package: {package}\nVersion: 1\n");
    let mut deb = ar::Builder::new(
        std::fs::File::create(folder.join(format!("{package}_1_amd64.deb"))).unwrap(),
    );
    for (name, bytes) in
        [("control.tar.gz", tar(&[("control", control.as_bytes())])), ("data.tar.gz", tar(files))]
    {
        deb.append(&ar::Header::new(name.into(), bytes.len() as u64), &*bytes).unwrap();
    }
}

fn fetch_all(folder: &Path, name: &str) -> Vec<Result<Kernel>> {
    let artifacts = Artifacts::new(folder.join("work"), &agent::NEVER);
    let sources = Source::find(&[name.into()], &[folder]).unwrap();
    sources.iter().map(|source| source.fetch(None, &artifacts)).collect()
}

#[test]
fn packages_are_gathered_into_kernels() {
    let folder = tempfile::Builder::new().prefix("odd [name]").tempdir().unwrap();
    let folder = folder.path();
    write_deb(folder, "linux-image-6.1", &[("boot/vmlinuz-6.1", &image("6.1"))]);
    write_deb(folder, "linux-headers-6.1", &[]);
    write_deb(folder, "linux-image-7.3", &[]);
    write_deb(folder, "linux-binary-7.3", &[("usr/lib/modules/7.3/vmlinuz", &image("7.3"))]);
    write_deb(
        folder,
        "linux-base-7.3",
        &[("usr/lib/modules/7.3/config", b"# CONFIG_A is not set\nCONFIG_B=m\n")],
    );

    for name in ["*.deb", "linux-image-*"] {
        let mut kernels: Vec<_> = fetch_all(folder, name).into_iter().map(Result::unwrap).collect();
        kernels.sort_by_key(|kernel| kernel.release.clone());
        assert_eq!(
            kernels.iter().map(|kernel| &kernel.release).collect::<Vec<_>>(),
            ["6.1", "7.3"]
        );
        assert_eq!(kernels[1].configuration(), [("CONFIG_B".into(), "m".into())].into());
        let sources = Source::find(&[name.into()], &[folder]).unwrap();
        assert!(sources.iter().all(|source| source.name().starts_with("linux-image-")));
    }
}

#[test]
fn a_damaged_package_ends_the_run_and_another_file_only_its_trials() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write_deb(folder, "linux-image-7.3", &[]);
    std::fs::write(folder.join("text"), "hello").unwrap();
    std::fs::write(folder.join("text.deb"), "hello").unwrap();
    std::fs::create_dir(folder.join("tree")).unwrap();
    for (name, cause) in [
        ("text", "not a kernel"),
        ("text.deb", "not a whole Debian package"),
        ("linux-image*", "linux-binary"),
        ("tree", "build the kernel first"),
    ] {
        let error = fetch_all(folder, name).remove(0).unwrap_err();
        let kind =
            if ["text", "tree"].contains(&name) { ErrorKind::Subject } else { ErrorKind::Input };
        assert!(error.kind() == kind && error.to_string().contains(cause), "{error}");
    }
    assert_eq!(Source::find(&["missing*".into()], &[folder]).unwrap_err().kind(), ErrorKind::Input);

    std::fs::create_dir_all(folder.join("tree/arch/x86/boot")).unwrap();
    std::fs::write(folder.join("tree/arch/x86/boot/bzImage"), image("6.1.0-rc1+")).unwrap();
    assert_eq!(fetch_all(folder, "tree").remove(0).unwrap().release, "6.1.0-rc1+");
}
