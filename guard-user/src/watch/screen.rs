//! Draws `watch`. Every text is inert by the time it gets here.

use guard_protocol::Question;
use guard_sys::text::inert;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Paragraph, Wrap};

use super::View;

const QUESTION_KEYS: &str = "y once  s session  A always  n reject  m message  ↑↓ next  q quit";
const OTHER_KEYS: &str = "f show or hide routine lines  q quit";

pub(super) fn draw(frame: &mut Frame, view: &View) {
    let question = view.position().map(|at| (at, &view.questions()[at]));
    let inner_width = usize::from(frame.area().width.saturating_sub(2).max(1));
    let details = question.map(|(_, question)| details(question)).unwrap_or_default();
    // Wrapping at words can take a line more than the width alone says.
    let rows = |line: &Line| {
        let rows = line.width().div_ceil(inner_width);
        if rows > 1 { rows + 1 } else { rows }
    };
    let needed = if details.is_empty() { 0 } else { details.iter().map(rows).sum::<usize>() + 2 };
    let parts = [
        Constraint::Fill(1),
        Constraint::Length(needed.try_into().unwrap_or(u16::MAX)),
        Constraint::Length(1),
    ];
    let [decisions, asked, footer] = Layout::vertical(parts).areas(frame.area());
    draw_decisions(frame, view, decisions);
    if let Some((at, question)) = question {
        let cut =
            if needed > asked.height.into() { ", cut short: see `guard-ebpf pending`" } else { "" };
        let title =
            format!(" Question {} ({} of {}{cut}) ", question.id, at + 1, view.questions().len());
        let block = Block::bordered().title(title.bold()).border_style(Color::Yellow);
        frame.render_widget(Paragraph::new(details).wrap(Wrap { trim: false }).block(block), asked);
    }
    let hint = match (&view.message, question) {
        (Some(message), _) => {
            format!("Tell the agent (Enter rejects, Esc cancels): {}", inert(message))
        }
        (None, Some(_)) => QUESTION_KEYS.to_owned(),
        (None, None) => OTHER_KEYS.to_owned(),
    };
    frame.render_widget(Line::from(hint).reversed(), footer);
}

fn details(question: &Question) -> Vec<Line<'static>> {
    let line = |(label, text): (&str, String)| {
        Line::from(vec![format!("{label:<11}").bold(), Span::raw(text)])
    };
    question.details().into_iter().map(line).collect()
}

fn draw_decisions(frame: &mut Frame, view: &View, area: Rect) {
    let title = if view.questions.is_some() { " Decisions " } else { " No guard is running " };
    let block = Block::bordered().title(title.bold()).title_bottom(view.outcome.as_str());
    let lines = if view.hides_routine { &view.notable } else { &view.lines };
    let paint = |line: &guard_log::live::Line| {
        let color = match line.label {
            _ if line.is_routine => Color::Reset,
            label if label.contains("deny") || label.contains("refused") => Color::Red,
            _ => Color::Yellow,
        };
        Line::from(line.to_string()).fg(color)
    };
    let latest: Vec<Line> =
        lines.iter().take(block.inner(area).height.into()).rev().map(paint).collect();
    frame.render_widget(Paragraph::new(latest).block(block), area);
}
