//! Bar charts as SVG, two to a line.

use crate::{compare::Row, watcher::Peer};

const WIDTH: usize = 380;
const HEIGHT: usize = 116;
const BARS: [Peer; 3] = [Peer::Curl, Peer::ClientGo, Peer::Podbell];
const LONGEST_BAR: f64 = 240.0;

pub fn draw(rows: &[Row]) -> String {
    let (width, height) = (2 * WIDTH, rows.len().div_ceil(2) * HEIGHT + 10);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n"
    );
    for (index, Row { title, figures }) in rows.iter().enumerate() {
        let (left, top) = (10 + index % 2 * WIDTH, 25 + index / 2 * HEIGHT);
        let figures = BARS.map(|peer| figures[peer as usize]);
        let largest = figures.into_iter().fold(0.0, f64::max);
        svg += &format!("<text x='{left}' y='{top}' font-weight='bold'>{title}</text>\n");
        for (place, (name, figure)) in BARS.map(Peer::name).iter().zip(figures).enumerate() {
            let (y, length) = (top + 12 + 24 * place, (figure / largest * LONGEST_BAR).ceil() as usize);
            let colour = if *name == "podbell" { "#1a66c2" } else { "#b4bac2" };
            svg += &format!(
                "<text x='{left}' y='{baseline}'>{name}</text><rect x='{x}' y='{y}' width='{length}' height='18' fill='{colour}'/>\
                 <text x='{end}' y='{baseline}'>{figure:.0}</text>\n",
                baseline = y + 14,
                x = left + 65,
                end = left + 71 + length,
            );
        }
    }
    svg + "</svg>\n"
}
