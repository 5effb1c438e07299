//! The state behind `watch`, and what keys do to it.

mod screen;

use std::collections::VecDeque;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};

use anyhow::Result;
use guard_log::intake::Intake;
use guard_log::live::Line;
use guard_protocol::Question;
use guard_protocol::event::Answer;
use guard_protocol::{Client, Reply, Request};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};

const KEPT_LINES: usize = 500;
const REFRESH: Duration = Duration::from_millis(500);
/// A key that comes sooner after a question has appeared was not meant for it.
const READING_TIME: Duration = Duration::from_millis(400);

enum News {
    Line(Line),
    Terminal(Event),
}

#[derive(Default)]
struct View {
    session: Option<String>,
    lines: VecDeque<Line>,
    /// Refusals and questions alone, so that a busy build does not push them out.
    notable: VecDeque<Line>,
    hides_routine: bool,
    /// `None` while no controller answers.
    questions: Option<Vec<Question>>,
    /// The id of the question on show, and since when.
    shown: Option<(u32, Instant)>,
    /// The message for a rejection, while it is typed.
    message: Option<String>,
    outcome: String,
}

pub fn run(mut terminal: DefaultTerminal, session: Option<String>) -> Result<()> {
    let (lines, news) = sync_channel(KEPT_LINES);
    let (keys, followed) = (lines.clone(), session.clone());
    std::thread::Builder::new().spawn(move || {
        while let Ok(event) = event::read() {
            if keys.send(News::Terminal(event)).is_err() {
                break;
            }
        }
    })?;
    std::thread::Builder::new().spawn(move || follow(followed, &lines))?;
    let (mut view, mut due) = (View { session, ..View::default() }, Instant::now());
    loop {
        if due <= Instant::now() {
            view.refresh();
            due = Instant::now() + REFRESH;
        }
        terminal.draw(|frame| screen::draw(frame, &view))?;
        for item in news.recv_timeout(REFRESH).into_iter().chain(news.try_iter().take(KEPT_LINES)) {
            match item {
                News::Line(line) => view.add(line),
                News::Terminal(Event::Key(key)) if !view.press(key) => return Ok(()),
                News::Terminal(_) => {}
            }
        }
    }
}

fn follow(session: Option<String>, lines: &SyncSender<News>) {
    let request = Request::Watch { session, events: true };
    let mut intake = Intake::default();
    loop {
        if let Some(mut client) = Client::find()
            && client.call(&request).is_ok()
        {
            while let Some(reply) = client.next_reply() {
                if let Reply::Event { event, .. } = reply
                    && let Some(line) = Line::of(&event, &mut intake)
                    && lines.send(News::Line(line)).is_err()
                {
                    return;
                }
            }
        }
        std::thread::sleep(REFRESH);
    }
}

impl View {
    fn add(&mut self, line: Line) {
        if !line.is_routine {
            self.notable.truncate(KEPT_LINES);
            self.notable.push_front(line.clone());
        }
        self.lines.truncate(KEPT_LINES);
        self.lines.push_front(line);
    }

    fn refresh(&mut self) {
        let waited: Vec<u32> =
            self.questions().iter().filter(|known| known.waiting).map(|known| known.id).collect();
        self.questions =
            match Client::connect().and_then(|mut client| client.call(&Request::Pending)) {
                Ok(Reply::Questions(mut questions)) => {
                    questions.retain(|question| {
                        self.session.as_ref().is_none_or(|id| *id == question.session)
                    });
                    questions.sort_by_key(|question| !question.waiting);
                    Some(questions)
                }
                _ => None,
            };
        // The next key is meant for a command that has just begun to wait, and not for an old question.
        let shows_old = self.position().is_some_and(|at| !self.questions()[at].waiting);
        let new = self
            .questions()
            .iter()
            .position(|question| question.waiting && !waited.contains(&question.id));
        match new.filter(|_| shows_old && self.message.is_none()) {
            Some(at) => self.show(at),
            None if self.position().is_none() => self.show(0),
            None => {}
        }
    }

    fn questions(&self) -> &[Question] {
        self.questions.as_deref().unwrap_or_default()
    }

    fn position(&self) -> Option<usize> {
        self.questions()
            .iter()
            .position(|question| self.shown.is_some_and(|shown| shown.0 == question.id))
    }

    fn show(&mut self, position: usize) {
        let question = self.questions().get(position % self.questions().len().max(1));
        (self.shown, self.message) = (question.map(|question| (question.id, Instant::now())), None);
    }

    /// Returns whether to go on.
    fn press(&mut self, key: KeyEvent) -> bool {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return key.code != KeyCode::Char('c');
        }
        let at = self.position().unwrap_or(0);
        match (&mut self.message, key.code) {
            (Some(text), KeyCode::Char(character)) => text.push(character),
            (Some(text), KeyCode::Backspace) => {
                text.pop();
            }
            (Some(_), KeyCode::Enter) => {
                let message = self.message.take().filter(|text| !text.is_empty());
                self.answer(Answer::Rejected { message });
            }
            (Some(_), KeyCode::Esc) => self.message = None,
            (Some(_), _) => {}
            (None, KeyCode::Char('q') | KeyCode::Esc) => return false,
            (None, KeyCode::Char('y' | 'a')) => self.answer(Answer::Once),
            (None, KeyCode::Char('s')) => self.answer(Answer::ForSession),
            (None, KeyCode::Char('A')) => self.answer(Answer::Always),
            (None, KeyCode::Char('n' | 'r')) => self.answer(Answer::Rejected { message: None }),
            (None, KeyCode::Char('m')) => self.message = self.shown.map(|_| String::new()),
            (None, KeyCode::Char('f')) => self.hides_routine = !self.hides_routine,
            (None, KeyCode::Down | KeyCode::Tab | KeyCode::Char('j')) => self.show(at + 1),
            (None, KeyCode::Up | KeyCode::Char('k')) => {
                self.show(at + self.questions().len().saturating_sub(1))
            }
            _ => {}
        }
        true
    }

    fn answer(&mut self, answer: Answer) {
        // A command may have begun to wait since the last look.
        self.refresh();
        let Some((question, _)) = self.shown.filter(|shown| shown.1.elapsed() >= READING_TIME)
        else {
            return;
        };
        let request = Request::Answer { question, answer: answer.clone() };
        self.outcome = match Client::connect().and_then(|mut client| client.call(&request)) {
            Ok(Reply::Questions(ref answered)) if let [answered] = &answered[..] => {
                format!("Question {question} is {}", answered.outcome(&answer))
            }
            Ok(_) => String::new(),
            Err(error) => guard_sys::text::inert(format!("{error:#}")),
        };
        self.refresh();
    }
}
