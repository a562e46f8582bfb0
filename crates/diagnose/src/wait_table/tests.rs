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

/// Each line is a call, a reason, a mechanism, and the frames of a real sleep.
#[test]
fn real_stacks_get_their_reasons_and_mechanisms() {
    for line in include_str!("stacks.txt").lines().filter(|line| !line.starts_with('#')) {
        let words: Vec<String> = line.split_whitespace().map(str::to_owned).collect();
        let class =
            classify(&words[3..], serde_json::from_value(words[0].as_str().into()).unwrap());
        let mechanism = class.mechanism.map_or("-".to_owned(), |it| format!("{it:?}"));
        assert_eq!([class.reason.to_string(), mechanism], words[1..3], "{line}");
    }
}

#[test]
fn a_page_under_write_back_is_a_lock_only_to_one_who_would_change_it() {
    let reason = |outer: &str| {
        let stack = frames(&format!("wait_on_page_bit_common < wait_on_page_writeback < {outer}"));
        wait_reason(&stack, CallKind::Write)
    };
    assert_eq!(reason("wait_for_stable_page < ext4_da_write_begin"), WaitReason::PageLock);
    assert_eq!(reason("__filemap_fdatawait_range < ext4_sync_file"), WaitReason::DataWrite);
}

#[test]
fn a_servers_reply_is_remote_but_a_fuse_daemons_own_idling_is_not() {
    for function in ["rpc_wait_bit_killable", "request_wait_answer", "p9_client_rpc"] {
        assert_eq!(wait_reason(&frames(function), CallKind::Other), WaitReason::Remote);
    }
    assert_eq!(wait_reason(&frames("fuse_dev_do_read"), CallKind::Read), WaitReason::Kernel);
}
