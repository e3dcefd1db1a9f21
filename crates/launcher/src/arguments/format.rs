//! The flag `-o`.

use clap::{Args, ValueEnum};
use launcher_deployer::Error;
use serde_json::Value;

use crate::output::{print, print_json, yaml_document};

#[derive(Clone, Copy, Debug, Args)]
pub struct Format {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub output: OutputFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum OutputFormat {
    Text,
    Json,
    Yaml,
}

impl Format {
    /// Whether stdout is one document for a program to read.
    pub fn is_document(self) -> bool {
        self.output != OutputFormat::Text
    }

    pub fn print(self, document: Value) -> Result<(), Error> {
        match self.output {
            OutputFormat::Json => print_json(&document),
            OutputFormat::Text | OutputFormat::Yaml => print(yaml_document(document)),
        }
    }
}
