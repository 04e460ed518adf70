//! Data moves one way through the top-level modules of src/, and so do their imports. A test may drive several.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

type Imports = BTreeMap<String, BTreeSet<String>>;

fn files_in(path: PathBuf) -> Vec<PathBuf> {
    if path.file_stem().is_some_and(|name| name == "tests") {
        return Vec::new();
    }
    let Ok(entries) = fs::read_dir(&path) else { return vec![path] };
    entries.flat_map(|entry| files_in(entry.unwrap().path())).collect()
}

/// The first name of each path that starts at the crate's root.
fn names_from_the_root(source: &str) -> Vec<String> {
    assert!(!source.contains("crate::{"), "write one `use crate::` for each module, so that this test can read it");
    let name = |rest: &str| rest.chars().take_while(|&letter| letter.is_alphanumeric() || letter == '_').collect();
    source.split("crate::").skip(1).map(name).collect()
}

/// The modules that are in a circle, or that lead from one to another.
fn in_circles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        for (module, imported) in &mut imports {
            imported.retain(|other| other != module && before.contains_key(other));
        }
        imports.retain(|module, imported| !imported.is_empty() && before.values().any(|all| all.contains(module)));
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_top_level_module_imports_one_that_imports_it() {
    let mut imports = Imports::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap().to_owned();
        if module != "bin" {
            let sources = files_in(path).into_iter().map(|file| fs::read_to_string(file).unwrap());
            imports.insert(module, sources.flat_map(|source| names_from_the_root(&source)).collect());
        }
    }
    assert!(imports["poll"].contains("backend"), "the imports are found");
    assert_eq!(in_circles(imports.clone()), Imports::new());

    imports.get_mut("support").unwrap().insert("poll".into());
    assert!(in_circles(imports).contains_key("backend"), "a circle is found");
}
