//! A flame graph that grows downwards, so that its roots are read first.

use super::percent;
use crate::html::words::name;
use iocause_core::units::{show_seconds, show_share};
use maud::{Markup, html};
use std::collections::BTreeMap;

const ROW_PX: usize = 18;
const MAX_DEPTH: usize = 32;
const MAX_BOXES: usize = 600;
/// A narrower box could be neither seen nor pointed at.
const MIN_SHARE: f64 = 0.004;
/// A narrower box has no room for a letter.
const LABELLED_SHARE: f64 = 0.025;

pub struct Stack<'a> {
    /// Outermost first.
    pub frames: Vec<&'a str>,
    pub seconds: f64,
    pub class: &'static str,
}

/// The stacks that agree down to one frame.
struct Node<'a> {
    stacks: Vec<&'a Stack<'a>>,
    start_seconds: f64,
    seconds: f64,
}

impl<'a> Node<'a> {
    /// Parted by their frame at `depth`, the widest first.
    fn children(&self, depth: usize) -> Vec<Self> {
        let mut by_frame = BTreeMap::<&str, Vec<&Stack>>::new();
        for stack in self.stacks.iter().filter(|stack| stack.frames.len() > depth) {
            by_frame.entry(stack.frames[depth]).or_default().push(stack);
        }
        let mut children: Vec<Self> = by_frame.into_values().map(Self::of).collect();
        children.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let mut start_seconds = self.start_seconds;
        for child in &mut children {
            child.start_seconds = start_seconds;
            start_seconds += child.seconds;
        }
        children
    }

    fn of(stacks: Vec<&'a Stack<'a>>) -> Self {
        Self { seconds: stacks.iter().map(|stack| stack.seconds).sum(), stacks, start_seconds: 0.0 }
    }
}

/// `None` if there is no time to draw.
pub fn draw(stacks: &[Stack], description: &str) -> Option<Markup> {
    let root = Node::of(stacks.iter().filter(|stack| stack.seconds > 0.0).collect());
    let share = |seconds: f64| seconds / root.seconds;
    let (mut rows, mut room) = (Vec::<Vec<Node>>::new(), MAX_BOXES);
    for depth in 0..MAX_DEPTH {
        let parents = rows.last().map_or(std::slice::from_ref(&root), Vec::as_slice);
        let children = parents.iter().flat_map(|parent| parent.children(depth));
        let row: Vec<Node> =
            children.filter(|it| share(it.seconds) >= MIN_SHARE).take(room).collect();
        if row.is_empty() {
            break;
        }
        room -= row.len();
        rows.push(row);
    }
    (!rows.is_empty()).then(|| {
        html! { div.flame {
            svg height=(rows.len() * ROW_PX) role="img" aria-label=(description) {
                @for (depth, row) in rows.iter().enumerate() { @for node in row {
                    @let (frame, width) = (name(node.stacks[0].frames[depth]), share(node.seconds));
                    // An inner picture cuts its label off at its own edge, at any width of the page.
                    svg x=(percent(share(node.start_seconds) * 100.0)) y=(depth * ROW_PX)
                        width=(percent(width * 100.0)) height=(ROW_PX) {
                        title { (frame) ": " (show_seconds(node.seconds)) ", " (show_share(width)) }
                        rect.(node.stacks[0].class) width="100%" height="100%" {}
                        @if width >= LABELLED_SHARE { text x="4" y="13" { (frame) } }
                    }
                } }
            }
        } }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stack(frames: &str, seconds: f64) -> Stack<'_> {
        Stack { frames: frames.split(';').collect(), seconds, class: "read" }
    }

    #[test]
    fn a_frame_lies_under_its_caller_and_is_as_wide_as_its_time() {
        let stacks = [stack("a;x", 1.0), stack("b;x", 2.0), stack("b;y", 4.0), stack("b", 1.0)];
        let drawn = draw(&stacks, "").unwrap().0;
        let boxes = [
            r#"x="0.00%" y="0" width="87.50%" height="18"><title>b: 7.00 s"#,
            r#"x="87.50%" y="0" width="12.50%" height="18"><title>a: 1.00 s"#,
            r#"x="0.00%" y="18" width="50.00%" height="18"><title>y: 4.00 s"#,
            r#"x="50.00%" y="18" width="25.00%" height="18"><title>x: 2.00 s"#,
            r#"x="87.50%" y="18" width="12.50%" height="18"><title>x: 1.00 s"#,
        ];
        assert!(boxes.iter().all(|it| drawn.contains(it)), "{drawn}");
        assert_eq!(drawn.matches("<rect").count(), boxes.len());
    }

    #[test]
    fn many_deep_stacks_make_no_more_than_so_many_boxes() {
        let frames: Vec<String> = (0..200).map(|it| format!("{it};").repeat(100)).collect();
        let stacks: Vec<Stack> = frames.iter().map(|frames| stack(frames, 1.0)).collect();
        assert_eq!(draw(&stacks, "").unwrap().0.matches("<rect").count(), MAX_BOXES);
    }
}
