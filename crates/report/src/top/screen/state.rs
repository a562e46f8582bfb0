//! What the user has chosen, and the keys that change it.

use crate::top::rows::{Choice, Key};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

const PAGE_LINES: isize = 10;
const MAX_FILTER_LETTERS: usize = 200;

/// What a key asks of whoever supplies the overviews.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Request {
    Quit,
    /// Ctrl-Z.
    Suspend,
    Redraw,
    TogglePause,
    /// Later by this many seconds, or earlier.
    Step(i64),
    NextStall,
    PreviousStall,
    Oldest,
    Latest,
    /// Sum over more seconds.
    Longer,
    Shorter,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) enum Page {
    #[default]
    Table,
    Row(Key),
    Findings,
    Help,
}

#[derive(Debug, Default)]
pub struct Viewer {
    pub(super) choice: Choice,
    pub(super) page: Page,
    pub(super) is_typing: bool,
    /// The rows as they were last drawn.
    pub(super) listed: Vec<Key>,
    /// `None` for whichever row is first.
    selected: Option<Key>,
    /// The first line that shows, of a page of text.
    pub(super) scroll: usize,
}

impl Viewer {
    pub fn press(&mut self, key: KeyEvent) -> Option<Request> {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                // A terminal's Ctrl-\ arrives as Ctrl-4.
                KeyCode::Char('c' | '4' | '\\') => Some(Request::Quit),
                KeyCode::Char('z') => Some(Request::Suspend),
                KeyCode::Char('l') => Some(Request::Redraw),
                _ => None,
            };
        }
        if self.is_typing {
            self.type_filter(key.code);
            return None;
        }
        let request = match key.code {
            KeyCode::Char('q' | 'Q') => Request::Quit,
            KeyCode::Char('p' | ' ') => Request::TogglePause,
            KeyCode::Left | KeyCode::Char('h') => Request::Step(-1),
            KeyCode::Right | KeyCode::Char('l') => Request::Step(1),
            KeyCode::Char('[') => Request::Step(-60),
            KeyCode::Char(']') => Request::Step(60),
            KeyCode::Char('{') => Request::Step(-3600),
            KeyCode::Char('}') => Request::Step(3600),
            KeyCode::Char('n') => Request::NextStall,
            KeyCode::Char('N') => Request::PreviousStall,
            KeyCode::Home => Request::Oldest,
            KeyCode::End => Request::Latest,
            KeyCode::Char('+' | '=') => Request::Longer,
            KeyCode::Char('-') => Request::Shorter,
            code => {
                self.choose(code);
                return None;
            }
        };
        Some(request)
    }

    fn choose(&mut self, code: KeyCode) {
        let is_table = self.page == Page::Table;
        match code {
            KeyCode::Up | KeyCode::Char('k') => self.move_by(-1),
            KeyCode::Down | KeyCode::Char('j') => self.move_by(1),
            KeyCode::PageUp => self.move_by(-PAGE_LINES),
            KeyCode::PageDown => self.move_by(PAGE_LINES),
            KeyCode::Enter if is_table => {
                let key = self.listed.get(self.selected_place()).cloned();
                self.open(key.map_or(Page::Table, Page::Row));
            }
            KeyCode::Esc if is_table => self.choice.filter.clear(),
            KeyCode::Esc | KeyCode::Enter | KeyCode::Backspace => self.open(Page::Table),
            KeyCode::Char('f') => self.open(Page::Findings),
            KeyCode::Char('?') | KeyCode::F(1) => self.open(Page::Help),
            KeyCode::Char('s') => self.rearrange(|choice| choice.order = choice.order.next()),
            KeyCode::Char('g') => self.rearrange(|choice| choice.grouping = choice.grouping.next()),
            KeyCode::Char('/') => {
                self.rearrange(|choice| choice.filter.clear());
                self.is_typing = true;
            }
            _ => {}
        }
    }

    fn type_filter(&mut self, code: KeyCode) {
        let filter = &mut self.choice.filter;
        match code {
            KeyCode::Char(letter) if filter.chars().count() < MAX_FILTER_LETTERS => {
                filter.push(letter)
            }
            KeyCode::Backspace => drop(filter.pop()),
            KeyCode::Esc => filter.clear(),
            _ => {}
        }
        self.is_typing = !matches!(code, KeyCode::Enter | KeyCode::Esc);
    }

    /// The key that opened a page closes it.
    fn open(&mut self, page: Page) {
        self.page = if self.page == page { Page::Table } else { page };
        self.scroll = 0;
    }

    fn rearrange(&mut self, change: impl FnOnce(&mut Choice)) {
        change(&mut self.choice);
        (self.page, self.selected) = (Page::Table, None);
    }

    fn move_by(&mut self, lines: isize) {
        if self.page != Page::Table {
            return self.scroll = self.scroll.saturating_add_signed(lines);
        }
        let place = self.selected_place().saturating_add_signed(lines);
        self.selected =
            self.listed.get(place).or(self.listed.last()).filter(|_| place > 0).cloned();
    }

    pub(super) fn selected_place(&self) -> usize {
        self.listed.iter().position(|key| Some(key) == self.selected.as_ref()).unwrap_or(0)
    }
}
