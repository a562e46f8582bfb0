//! `iocause generate`: the man page and shell completions, made from the arguments' own help.

use crate::exit::{CommandResult, SUCCESS};
use crate::output::print_stdout;
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;
use std::io::{self, Write};

const LAST_SECTIONS: &str = r#".SH "EXIT STATUS"
With a CMD, the status is the command's own: 128 + N for signal N, and 126 or 127 as in a shell.
It is 125 if iocause itself fails.
Without a CMD it is 0 for success, 1 for a failure, and 2 for bad usage or bad input.
A tripped \fB\-\-fail\-on\fR or \fB\-\-fail\-if\-slower\fR gives 3.
.SH "SEE ALSO"
The full manual is in \fIshare/doc/iocause\fR of a package, and in \fIdocs\fR of the source.
.PP
\fBfio\fR(1), \fBstrace\fR(1)
"#;

#[derive(clap::Args)]
pub struct Args {
    /// The man page, or the completions for this shell
    what: Product,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Product {
    Man,
    Bash,
    Zsh,
    Fish,
}

pub fn run(args: Args) -> CommandResult {
    let (mut cli, mut text) = (crate::Cli::command(), Vec::new());
    let mut complete =
        |shell: Shell| clap_complete::generate(shell, &mut cli, "iocause", &mut text);
    match args.what {
        Product::Bash => complete(Shell::Bash),
        Product::Zsh => complete(Shell::Zsh),
        Product::Fish => complete(Shell::Fish),
        Product::Man => write_man_page(cli, &mut text)?,
    }
    print_stdout(&String::from_utf8_lossy(&text))?;
    Ok(SUCCESS)
}

/// One page, with a section for each command, so that one search finds any flag.
fn write_man_page(cli: clap::Command, page: &mut Vec<u8>) -> io::Result<()> {
    let mut cli = cli.disable_help_subcommand(true);
    cli.build();
    let man = Man::new(cli.clone());
    man.render_title(page)?;
    man.render_name_section(page)?;
    man.render_synopsis_section(page)?;
    man.render_options_section(page)?;
    for command in cli.get_subcommands().filter(|command| !command.is_hide_set()) {
        let (man, mut sections) = (Man::new(command.clone()), Vec::new());
        man.render_description_section(&mut sections)?;
        writeln!(sections, ".PP")?;
        write_verbatim(&command.clone().render_usage().to_string(), &mut sections)?;
        man.render_options_section(&mut sections)?;
        if let Some(more) = command.get_after_help() {
            writeln!(sections, ".PP")?;
            write_verbatim(&more.to_string(), &mut sections)?;
        }
        writeln!(page, ".SH \"IOCAUSE {}\"", command.get_name().to_uppercase())?;
        let sections = String::from_utf8_lossy(&sections);
        let mut lines = sections.lines().filter(|line| !line.starts_with(".SH"));
        lines.try_for_each(|line| writeln!(page, "{line}"))?;
    }
    page.write_all(LAST_SECTIONS.as_bytes())
}

fn write_verbatim(text: &str, page: &mut Vec<u8>) -> io::Result<()> {
    use clap_mangen::roff::{Roff, roman};
    Roff::new().control("nf", []).text([roman(text)]).control("fi", []).to_writer(page)
}
