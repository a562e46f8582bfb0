//! Saved results: compared, and shown again.

use crate::assert_printable;
use iocause_experiment::compare::{Saved, compare};
use iocause_report::SavedResult;

pub fn result(json: &[u8]) {
    if let Ok(SavedResult { body, environment, .. }) = SavedResult::parse(json) {
        assert_printable(&body.text(&environment));
        assert!(!body.html(&environment).contains("<script"));
        body.csv();
    }
    if let (Ok(first), Ok(second)) = (Saved::parse("a", json), Saved::parse("b", json))
        && let Ok(comparison) = compare(&first, &[second])
    {
        assert_printable(&iocause_report::compare::text(&comparison));
    }
}
