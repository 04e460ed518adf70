//! In each folder of src/, imports between the modules go one way. A test may drive several of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The modules of one folder, each with the others that it imports.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn entries(folder: &Path) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| stem(path) != "tests").collect()
}

/// That path, and all that is below it.
fn tree(path: PathBuf) -> Vec<PathBuf> {
    let below = if path.is_dir() { entries(&path) } else { Vec::new() };
    below.into_iter().flat_map(tree).chain([path]).collect()
}

fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

fn is_root_of_its_folder(file: &Path) -> bool {
    ["lib", "main", "mod"].contains(&stem(file))
}

/// Every path in the source, as its names. `a::{b, c::d}` gives `a::b` and `a::c::d`.
fn paths_in(source: &str) -> Vec<Vec<&str>> {
    let (mut paths, mut open_groups, mut path) = (Vec::new(), Vec::<Vec<&str>>::new(), Vec::new());
    for piece in source.split_inclusive(|letter: char| !letter.is_alphanumeric() && letter != '_') {
        let name = piece.trim_end_matches(|letter: char| !letter.is_alphanumeric() && letter != '_');
        path.extend(Some(name).filter(|name| !name.is_empty()));
        match &piece[name.len()..] {
            ":" => continue,
            "{" => open_groups.push(if name.is_empty() { path.clone() } else { Vec::new() }),
            "}" => drop(open_groups.pop()),
            _ => {}
        }
        paths.push(std::mem::replace(&mut path, open_groups.last().cloned().unwrap_or_default()));
    }
    paths
}

/// The folder and the name in it that a path in this file leads to, for each of the path's steps.
fn steps<'a>(file: &Path, path: &[&'a str]) -> Vec<(PathBuf, &'a str)> {
    let mut place = if is_root_of_its_folder(file) { file.parent().unwrap().into() } else { file.with_extension("") };
    let mut steps = Vec::new();
    for &name in path.iter().filter(|_| ["crate", "super"].contains(&path[0])) {
        match name {
            "crate" => place = file.ancestors().find(|folder| folder.join("main.rs").exists()).unwrap().into(),
            "super" => drop(place.pop()),
            _ => {
                steps.push((place.clone(), name));
                place.push(name);
            }
        }
    }
    steps
}

fn imports_in(folder: &Path) -> Imports {
    let (roots, modules): (Vec<_>, Vec<_>) = entries(folder).into_iter().partition(|path| is_root_of_its_folder(path));
    let root: String = roots.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    let of_a_module = |path: &Vec<&str>| path.len() > 1 && modules.iter().any(|module| stem(module) == path[0]);
    let re_exports: BTreeMap<_, _> = paths_in(&root).into_iter().filter(of_a_module).map(|it| (it[1], it[0])).collect();
    let mut imports = Imports::new();
    for module in modules.iter().filter(|module| stem(module) != "bin") {
        let imported = imports.entry(stem(module).into()).or_default();
        for file in tree(module.clone()).into_iter().filter(|path| path.is_file()) {
            let source = fs::read_to_string(&file).unwrap();
            let paths = paths_in(source.split("#[cfg(test)]\nmod tests {").next().unwrap());
            let names = paths.iter().flat_map(|path| steps(&file, path)).filter(|(place, _)| place == folder);
            imported.extend(names.map(|(_, name)| re_exports.get(name).unwrap_or(&name).to_string()));
        }
    }
    imports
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
fn no_module_imports_one_that_imports_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for folder in tree(src.clone()).into_iter().filter(|path| path.is_dir() && stem(path) != "bin") {
        assert_eq!(in_circles(imports_in(&folder)), Imports::new(), "in {}", folder.display());
    }
    for (folder, importer, imported) in [("", "poll", "backend"), ("ledger", "cards", "gpus"), ("model", "xid", "ids")]
    {
        let mut imports = imports_in(&src.join(folder));
        imports.get_mut(imported).unwrap().insert(importer.into());
        assert!(in_circles(imports).contains_key(importer), "a circle is found in src/{folder}");
    }
}
