//! `--about`: a cause's section of the manual, which the binary carries.

use iocause_diagnose::Cause;

const CAUSES_PAGE: &str = include_str!("../../../../../docs/causes.md");

pub fn text(cause: Cause) -> String {
    let heading = format!("{cause}\n");
    let section = CAUSES_PAGE.split("\n## ").find_map(|section| section.strip_prefix(&heading));
    let section = section.unwrap_or_default().replace("**", "");
    format!("{cause}: {}\n{}\n", cause.definition().summary, section.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cause_has_a_whole_section_and_no_more() {
        for cause in Cause::ALL {
            let text = text(cause);
            for part in ["\nMechanism. ", "\nEvidence. ", "\nCure. "] {
                assert_eq!(text.matches(part).count(), 1, "{part} in {text}");
            }
        }
    }
}
