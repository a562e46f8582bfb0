use super::*;

fn frames(text: &str) -> Vec<String> {
    text.split('<').map(|frame| frame.trim().to_owned()).collect()
}

#[test]
fn a_wchan_is_decided_by_its_call() {
    let page = frames("folio_wait_bit_common");
    assert_eq!(wait_reason(&page, CallKind::Fault), WaitReason::DataRead);
    assert_eq!(wait_reason(&page, CallKind::Flush), WaitReason::DataWrite);
    assert_eq!(wait_reason(&page, CallKind::Write), WaitReason::Unknown);
}

#[test]
fn suffixes_offsets_and_modules_make_no_difference() {
    for frame in ["xlog_wait_on_iclog.isra.0", "xlog_wait_on_iclog+0x16b/0x180 [xfs]"] {
        assert_eq!(wait_reason(&frames(frame), CallKind::Flush), WaitReason::Journal);
    }
}

#[test]
fn a_stack_that_matches_nothing_is_unknown() {
    for stack in
        ["", "schedule < some_driver_wait < vfs_read", "down_read < some_driver < vfs_write"]
    {
        let unknown = WaitClass { reason: WaitReason::Unknown, mechanism: None };
        assert_eq!(classify(&frames(stack), CallKind::Write), unknown, "{stack}");
    }
}
