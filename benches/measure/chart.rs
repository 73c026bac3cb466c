//! The comparison as an SVG: a panel of bars for each measure, each panel on its own scale from 0.

use crate::report::{Samples, figure};

const PANEL_WIDTH: usize = 420;
const PANEL_HEIGHT: usize = 140;
const LABEL_WIDTH: usize = 165;
const BAR_WIDTH: f64 = 190.0;

pub fn draw(names: &[&str], rows: &[(&str, Vec<Samples>)]) -> String {
    let panels_down = rows.len().div_ceil(2);
    let (width, height) = (PANEL_WIDTH * 2, PANEL_HEIGHT * panels_down + 10);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         font-family='sans-serif' font-size='12'>\n\
         <rect width='{width}' height='{height}' fill='white'/>\n"
    );
    for (index, (title, samples)) in rows.iter().enumerate() {
        let (x, y) = (
            index / panels_down * PANEL_WIDTH,
            index % panels_down * PANEL_HEIGHT,
        );
        let bars = bars(names, samples);
        svg += &format!(
            "<g transform='translate({x},{y})'>\n\
             <text x='12' y='24' font-weight='bold' font-size='13'>{title}</text>\n{bars}</g>\n"
        );
    }
    svg + "</svg>\n"
}

fn bars(names: &[&str], samples: &[Samples]) -> String {
    let longest = samples.iter().map(Samples::median).fold(0.0, f64::max);
    let bar = |(index, (name, samples)): (usize, (&&str, &Samples))| {
        let (y, length) = (
            34 + index * 20,
            (samples.median() / longest * BAR_WIDTH).max(1.0),
        );
        let colour = if name.starts_with("electd") {
            "#1f6feb"
        } else {
            "#9aa4af"
        };
        format!(
            "<text x='12' y='{baseline}'>{name}</text>\
             <rect x='{LABEL_WIDTH}' y='{y}' width='{length:.0}' height='14' fill='{colour}'/>\
             <text x='{:.0}' y='{baseline}'>{}</text>\n",
            LABEL_WIDTH as f64 + length + 5.0,
            figure(samples.median()),
            baseline = y + 11,
        )
    };
    names.iter().zip(samples).enumerate().map(bar).collect()
}
