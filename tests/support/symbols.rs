//! Makes other builds of a library by changing its strings.

/// The new text is as long as the old.
pub fn changed(mut library: Vec<u8>, old: &str, new: &str) -> Vec<u8> {
    let places: Vec<usize> = (0..library.len()).filter(|&at| library[at..].starts_with(old.as_bytes())).collect();
    assert!(!places.is_empty(), "the library has no {old}");
    places.into_iter().for_each(|at| library[at..][..old.len()].copy_from_slice(new.as_bytes()));
    library
}

/// Misspells them in the symbol table, so that dlsym really fails.
pub fn without(library: Vec<u8>, functions: &[&str]) -> Vec<u8> {
    functions
        .iter()
        .fold(library, |library, name| changed(library, &format!("{name}\0"), &format!("X{}\0", &name[1..])))
}
