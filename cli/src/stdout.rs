//! Prints results. Unlike `println!`, these do not panic when the reader has gone.

use std::io::{self, Write};

use anyhow::Result;

pub fn print(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

pub fn print_json(result: &impl serde::Serialize) -> Result<()> {
    print(&serde_json::to_string_pretty(result)?)
}

/// A user's whole text, with each line indented and safe for a terminal.
pub fn indented(text: &str, indent: usize) -> String {
    let lines = text
        .lines()
        .map(|line| cctop_common::error::excerpt(line, usize::MAX));
    Vec::from_iter(lines.map(|line| format!("{:indent$}{line}", "").trim_end().to_owned()))
        .join("\n")
}

pub fn print_prompts(prompts: &[cctop::Prompt], as_json: bool) -> Result<()> {
    if as_json {
        return print_json(&serde_json::json!({"prompts": prompts}));
    }
    (1..).zip(prompts).try_for_each(|(number, prompt)| {
        print(&format!(
            "--- Prompt {number}\n{}\n\n{}\n",
            prompt.system, prompt.user
        ))
    })
}
