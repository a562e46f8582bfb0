//! Lays the screen out. Every text of the user's is made printable before it gets here or in a cell.

use super::state::{Page, Viewer};
use crate::explain::Tone;
use crate::explain::waits::{CLOCK, label, stalled_process, started};
use crate::screen::{MAX_COLUMNS, Screen};
use crate::table::cut_end;
use crate::top::rows::{Grouping, Order};
use crate::top::text;
use crate::top::words::{self, Cells, short_path};
use anstream::adapter::strip_str;
use iocause_core::text::printable;
use iocause_core::units::show_seconds;
use iocause_monitor::overview::Overview;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Row, Table, TableState};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const MIN_DEVICES: usize = 3;
const MIN_TABLE_LINES: usize = 6;
const SHOWN_GAP_LINES: usize = 4;
const SHOWN_STALLS: usize = 2;
const SHOWN_OTHER_FINDINGS: usize = 2;
const TABLE_KEYS: &str = "q quit|s sort|/ filter|g group|Enter open|p pause|←→ time|n stall|? help";
const PAGE_KEYS: &str = "q quit|Esc back|↑↓ scroll|p pause|←→ time|n stall|? help";
const HELP: &str = "\
Keys
  ↑ ↓ PgUp PgDn  Choose a row, or scroll
  Enter, Esc     Open the row: all its waits, files and findings; go back
  f              All findings and stalls, with every remedy
  s              Sort by time waited, bytes read, bytes written or name
  g              Group by process, container or cgroup, directory or file
  /              Filter by process, id, cgroup or path; Esc clears it
  p, Space       Pause, or go on
  ← →  [ ]  { }  Step through time by a second, a minute or an hour
  n N            Jump to the next stall, or the one before
  Home End       Go to the oldest moment, or the latest
  + -            Sum over more seconds, or fewer
  q              Quit

Columns
  Wait           Time asleep on files. 100% is one thread, all the time
  Read/s Write/s What reached the disk, not the page cache. ~ is an estimate
  Queue          The requests that the device had at once, while it was busy
  Read in, …     The mean time of one request

A stall is a single wait of half a second or more.
";

/// What there is to draw.
pub struct Shown<'a> {
    /// Or else why there is none.
    pub overview: Result<&'a Overview, &'a str>,
    /// Such as `live` or `paused`.
    pub state: &'a str,
    /// The answer to the last key, if it needs one.
    pub notice: Option<&'a str>,
}

impl Viewer {
    pub fn draw(&mut self, frame: &mut Frame, shown: &Shown) {
        let lines = [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)];
        let [head, body, foot] = Layout::vertical(lines).areas(frame.area());
        let screen =
            Screen { is_verbose: false, columns: usize::from(body.width).min(MAX_COLUMNS) };
        frame.render_widget(title(shown, head.width.into()), head);
        frame.render_widget(self.foot(shown.notice), foot);
        let page = match (&self.page, shown.overview) {
            (Page::Help, _) => HELP.to_owned(),
            (_, Err(why)) => crate::table::wrap(screen.columns, "", why),
            (Page::Table, Ok(overview)) => return self.draw_tables(frame, body, overview, screen),
            (Page::Findings, Ok(overview)) if overview.findings.is_empty() => {
                format!("No cause was found.\n\n{}", text::findings(overview, 0, screen))
            }
            (Page::Findings, Ok(overview)) => text::findings(overview, usize::MAX, screen),
            (Page::Row(key), Ok(overview)) => {
                let row = self.choice.rows(overview).into_iter().find(|row| row.key == *key);
                let details =
                    row.map(|row| text::details(&row, self.choice.grouping, overview, screen));
                details
                    .unwrap_or_else(|| format!("{} has no I/O in this time.", printable(&key.name)))
            }
        };
        let lines = lines_of(&page, body.width.into());
        self.scroll = self.scroll.min(lines.len().saturating_sub(body.height.into()));
        frame.render_widget(Paragraph::new(lines[self.scroll..].to_vec()), body);
    }

    fn foot(&self, notice: Option<&str>) -> Line<'static> {
        if self.is_typing {
            return format!(
                "Filter: {}_   Enter keeps it, Esc clears it",
                printable(&self.choice.filter)
            )
            .into();
        }
        if let Some(notice) = notice {
            return Line::from(printable(notice)).yellow();
        }
        let keys = if self.page == Page::Table { TABLE_KEYS } else { PAGE_KEYS };
        let keys = keys.split('|').filter_map(|entry| entry.split_once(' '));
        keys.flat_map(|(key, meaning)| [key.bold(), format!(" {meaning}  ").into()]).collect()
    }

    fn draw_tables(&mut self, frame: &mut Frame, area: Rect, overview: &Overview, screen: Screen) {
        let height = usize::from(area.height);
        let devices = overview.devices.len().min(MIN_DEVICES.max(height / 8));
        let room = height.saturating_sub(devices + 3 + MIN_TABLE_LINES);
        // A short table leaves its room to the findings.
        let rows = self.choice.rows(overview).len();
        let spare = MIN_TABLE_LINES.saturating_sub(rows + 1);
        let news = news(overview, screen, area.width.into(), (room + spare).min(height * 2 / 3));
        let heights = [
            Constraint::Length(devices as u16 + 1),
            Constraint::Fill(1),
            Constraint::Length(news.len() as u16),
        ];
        let [top, middle, bottom] = Layout::vertical(heights).spacing(1).areas(area);
        frame.render_widget(device_table(overview, devices), top);
        self.draw_rows(frame, middle, overview);
        frame.render_widget(Paragraph::new(news), bottom);
    }

    fn draw_rows(&mut self, frame: &mut Frame, area: Rect, overview: &Overview) {
        const FIXED_COLUMNS: usize = 5 + 14 + 7 + 8 + 6;
        let (grouping, rows) = (self.choice.grouping, self.choice.rows(overview));
        self.listed = rows.iter().map(|row| row.key.clone()).collect();
        let pids = rows.iter().filter_map(|row| row.key.pid).max();
        let pid_columns = pids.map_or(0, |pid| pid.to_string().len().max(3));
        let free = usize::from(area.width).saturating_sub(FIXED_COLUMNS + pid_columns);
        let name_columns = match grouping {
            Grouping::Process => 15.min(free * 2 / 5),
            Grouping::Container => free / 2,
            Grouping::Directory | Grouping::File => free.saturating_sub(12),
        };
        let leader_columns = free - name_columns;
        let cells = |row| {
            let it = Cells::of(row, grouping, overview.watched_seconds);
            let name = match grouping {
                Grouping::Process => cut_end(&printable(&it.name), name_columns),
                _ => short_path(&printable(&it.name), name_columns),
            };
            let leader = short_path(&printable(&it.leader), leader_columns);
            aligned([it.pid, name, it.waiting, it.reason, leader, it.read, it.written], &[1, 3, 4])
        };
        let sorted = |title: &str, order| match self.choice.order == order {
            true => format!("{title}{}", if order == Order::Name { '▲' } else { '▼' }),
            false => title.to_owned(),
        };
        let leader = if grouping.is_of_processes() { "On" } else { "Mostly" };
        let heading = [
            "PID".to_owned(),
            sorted(&grouping.to_string(), Order::Name),
            sorted("Wait", Order::Waited),
            "Waited for".to_owned(),
            match self.choice.filter.as_str() {
                "" => leader.to_owned(),
                filter => format!("{leader}  /{}", printable(filter)),
            },
            sorted("Read/s", Order::Read),
            sorted("Write/s", Order::Written),
        ];
        let widths = [pid_columns, name_columns, 5, 14, leader_columns, 7, 8];
        let table = Table::new(rows.iter().map(cells), widths.map(|it| it as u16))
            .header(aligned(heading, &[1, 3, 4]).bold())
            .row_highlight_style(Style::new().reversed());
        let mut state = TableState::new().with_selected(self.selected_place());
        frame.render_stateful_widget(table, area, &mut state);
    }
}

fn title(shown: &Shown, columns: usize) -> Line<'static> {
    let mut spans = vec!["iocause top  ".bold(), format!("{}  ", shown.state).cyan().bold()];
    if let Ok(overview) = shown.overview {
        let (period, tracer) = (words::period(overview), overview.tracer.name());
        let facts = format!("{period}  {}, {tracer} tracer", printable(words::scope(overview)));
        spans.push(
            cut_end(&facts, columns.saturating_sub(spans.iter().map(Span::width).sum())).into(),
        );
    }
    spans.into()
}

/// The cells at `names` are set to the left, and the figures to the right.
fn aligned<const COLUMNS: usize>(cells: [String; COLUMNS], names: &[usize]) -> Row<'static> {
    Row::new(cells.into_iter().enumerate().map(|(column, cell)| match names.contains(&column) {
        true => Line::from(cell),
        false => Line::from(cell).right_aligned(),
    }))
}

fn device_table(overview: &Overview, shown: usize) -> Table<'static> {
    let row = |device| {
        let cells = words::device_cells(device, overview.watched_seconds);
        aligned(cells.map(|cell| printable(&cell)), &[0])
    };
    let mut heading = words::DEVICE_HEADING.map(str::to_owned);
    if overview.devices.len() > shown {
        heading[0] += &format!(" {shown}/{}", overview.devices.len());
    }
    Table::new(overview.devices.iter().map(row), [14, 5, 6, 8, 7, 8, 8, 8, 8])
        .header(aligned(heading, &[0]).bold())
}

/// The findings, the stalls and the gaps, in at most `height` lines. The first finding gets what
/// room the rest leave.
fn news(overview: &Overview, screen: Screen, columns: usize, height: usize) -> Vec<Line<'static>> {
    let whole = |episode| lines_of(&text::episode(episode, overview, screen), columns);
    let others = overview.findings.iter().skip(1).take(SHOWN_OTHER_FINDINGS);
    let mut rest: Vec<Line> = others.flat_map(|it| whole(it).into_iter().take(1)).collect();
    rest.extend(words::stalls(overview).take(SHOWN_STALLS).map(|stall| {
        let (at, long) = (started(stall, CLOCK), show_seconds(stall.seconds));
        let facts = format!(" {at} {long}  {}, {} ", stalled_process(stall), label(stall.reason));
        let facts = printable(&facts);
        let room = columns.saturating_sub("Stall".len() + facts.width());
        let path = short_path(&printable(stall.path.as_deref().unwrap_or_default()), room);
        Line::from(vec!["Stall".yellow().bold(), facts.into(), path.into()])
    }));
    let gaps = lines_of(&words::missing(overview, columns), columns);
    let gaps: Vec<Line> = gaps.into_iter().take(SHOWN_GAP_LINES).map(Line::yellow).collect();

    let Some(first) = overview.findings.first() else {
        let (tone, verdict, words) = words::headline(overview);
        let style =
            if matches!(tone, Tone::Fine) { Style::new().green() } else { Style::new().yellow() };
        let headline =
            vec![Span::styled(verdict, style.bold()), format!(": {}", printable(&words)).into()];
        return [headline.into()].into_iter().chain(gaps).chain(rest).take(height).collect();
    };
    // Its best remedy is shown whole, and the rest are a key away.
    let mut brief = first.clone();
    brief.finding.advice.truncate(1);
    let mut lines = whole(&brief);
    let room = height.saturating_sub(gaps.len() + 1);
    lines.truncate(room.max(1));
    lines.extend(rest.into_iter().take(room.saturating_sub(lines.len())));
    let all = iocause_core::units::show_plural(overview.findings.len() as u64, "finding");
    lines.push(vec!["f".bold(), format!(" shows {all} in full, with every remedy").into()].into());
    lines.extend(gaps);
    lines
}

/// A text of the report, with its first-level styles kept: a line that began red or bold stays so.
/// A line that is too long, such as a command, goes on in the next.
fn lines_of(text: &str, columns: usize) -> Vec<Line<'static>> {
    let (problem, mut lines) = (Tone::Problem.style().to_string(), Vec::new());
    for line in text.lines() {
        let style = match line {
            _ if line.starts_with(&problem) => Style::new().red().bold(),
            _ if line.starts_with('\x1b') => Style::new().bold(),
            _ => Style::new(),
        };
        let (mut piece, mut width) = (String::new(), 0);
        for letter in strip_str(line).flat_map(str::chars) {
            if width + letter.width().unwrap_or(0) > columns.max(2) {
                lines.push(Line::styled(std::mem::take(&mut piece), style));
                width = 0;
            }
            width += letter.width().unwrap_or(0);
            piece.push(letter);
        }
        lines.push(Line::styled(piece, style));
    }
    lines
}
