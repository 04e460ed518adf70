//! Makes a program's completions, and the list of flags in its man page. `make generated` writes them.

use super::{Flag, Program};
use std::fs;

const NOTICE: &str = "Made by `make generated` from the table of flags in src/cli.";

fn bash(program: &Program) -> String {
    let case = |flag: &Flag| {
        let action = match (flag.value?, flag.choices) {
            ("FILE", _) => "choices=(-f)".into(),
            ("DIR", _) => "choices=(-d)".into(),
            ("GROUP", _) => "choices=(-g)".into(),
            (_, "") => "return".into(),
            (_, words) => format!("choices=(-W \"{words}\")"),
        };
        Some(format!("\t{}) {action} ;;\n", flag.name))
    };
    let cases: String = program.flags().filter_map(case).collect();
    let names: String = program.flags().map(|flag| format!("\n\t\t{flag}")).collect();
    let (name, function) = (program.name, format!("_{}", program.name.replace('-', "_")));
    format!(
        r#"# shellcheck shell=bash
# {NOTICE}

{function}() {{
	local word=${{COMP_WORDS[COMP_CWORD]}} flag=${{COMP_WORDS[COMP_CWORD - 1]}} choices
	# bash makes three words of --flag=value.
	if [[ $word == = ]]; then
		word=
	elif [[ $flag == = ]]; then
		flag=${{COMP_WORDS[COMP_CWORD - 2]}}
	fi
	flag=${{flag#-}}
	case ${{flag#-}} in
{cases}	*) choices=(-W "{names}") ;;
	esac
	mapfile -t COMPREPLY < <(compgen "${{choices[@]}}" -- "$word")
}}

complete -o filenames -F {function} {name}
"#
    )
}

fn zsh(program: &Program) -> String {
    let line = |flag: &Flag| {
        let help = flag.help.replace('\'', r"'\''");
        let Some(value) = flag.value else { return format!(" \\\n  '{flag}[{help}]'") };
        let action = match (value, flag.choices) {
            ("FILE", _) => "_files".into(),
            ("DIR", _) => "_directories".into(),
            ("GROUP", _) => "_groups".into(),
            ("PID", _) => "_pids".into(),
            (_, "") => " ".into(),
            ("LIST", words) => format!("_sequence compadd - {words}"),
            (_, words) => format!("({words})"),
        };
        format!(" \\\n  '{flag}=[{help}]:{value}:{action}'")
    };
    format!("#compdef {}\n# {NOTICE}\n\n_arguments{}\n", program.name, program.flags().map(line).collect::<String>())
}

/// Replaces the section OPTIONS.
fn man(program: &Program, page: &str) -> String {
    let escaped = |text: &str| text.replace('-', r"\-");
    let mut options = format!(".SH OPTIONS\n.\\\" {NOTICE}\n");
    for group in program.groups {
        options += &format!(".SS {}\n", group.title);
        for flag in group.flags {
            let usage = flag.value.map_or(format!(".B {flag}"), |value| format!(".BI {flag}= {value}"));
            let sentences = format!("{}. {}", flag.help, flag.details);
            options += &escaped(&format!(".TP\n{usage}\n{}\n", sentences.trim_end()));
        }
        options.extend(group.examples.iter().map(|it| escaped(&format!(".PP\n.EX\n# {} {it}\n.EE\n", program.name))));
    }
    let (before, rest) = page.split_once(".SH OPTIONS\n").unwrap();
    format!("{before}{options}{}", &rest[rest.find(".SH ").unwrap()..])
}

pub fn read(file: &str) -> String {
    fs::read_to_string(format!("{}/packaging/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap_or_default()
}

pub fn keep_up_to_date(file: &str, text: &str) {
    if std::env::var_os("WRITE_GENERATED").is_some() {
        fs::write(format!("{}/packaging/{file}", env!("CARGO_MANIFEST_DIR")), text).unwrap();
    }
    assert!(read(file) == text, "packaging/{file} is outdated; run make generated");
}

pub fn keep_program_files_up_to_date(program: &Program) {
    let name = program.name;
    keep_up_to_date(&format!("completions/{name}.bash"), &bash(program));
    keep_up_to_date(&format!("completions/_{name}"), &zsh(program));
    keep_up_to_date(&format!("{name}.8"), &man(program, &read(&format!("{name}.8"))));
    assert_eq!(program.help().lines().find(|line| line.len() > 80), None);
}
