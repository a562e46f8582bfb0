//! Gives each target the files in `cases/TARGET`: its seeds, and every input that once broke it.

use std::path::Path;

fn check_cases(name: &str, target: fn(&[u8])) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("cases").join(name);
    let paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    let fails =
        |path: &&_| std::panic::catch_unwind(|| target(&std::fs::read(path).unwrap())).is_err();
    let failed: Vec<_> = paths.iter().filter(fails).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}

macro_rules! targets {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            check_cases(stringify!($name), iocause_fuzz::$name);
        }
    )*};
}

targets!(
    fio,
    postmark,
    strace,
    iolog,
    recording,
    prefetch_list,
    result,
    store,
    sizes,
    lab_spec,
    times,
    gates,
    http
);
