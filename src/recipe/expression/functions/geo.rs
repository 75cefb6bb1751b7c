//! `geo:`, a point's place in the polygons of GeoJSON.

use serde::Deserialize;

use super::table::Param::Any;
use super::table::{Function, Param, prepared, table};

const FENCE: Param = Param::Prepared(|source, _| {
    let explain =
        |error| format!("the fence is not GeoJSON of polygons ({error}); give a FeatureCollection or a Polygon");
    prepared(serde_json::from_str::<Fence>(source).map_err(explain))
});

pub(super) const TABLE: &[Function] = table! { |call|
    Bool, Error {
        InFence(Any, Any, FENCE) => call.prepared::<Fence>(2)?.holds(call.float(1)?, call.float(0)?);
    }
};

/// Each position is longitude, latitude and perhaps height.
type Ring = Vec<Vec<f64>>;

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Fence {
    FeatureCollection { features: Vec<Fence> },
    Feature { geometry: Box<Fence> },
    MultiPolygon { coordinates: Vec<Vec<Ring>> },
    Polygon { coordinates: Vec<Ring> },
}

impl Fence {
    fn holds(&self, x: f64, y: f64) -> bool {
        // The rings after the first are holes.
        let in_polygon = |rings: &Vec<Ring>| {
            let mut inside = rings.iter().map(|ring| winds_around(ring, x, y));
            inside.next() == Some(true) && !inside.any(|in_hole| in_hole)
        };
        match self {
            Self::FeatureCollection { features } => features.iter().any(|feature| feature.holds(x, y)),
            Self::Feature { geometry } => geometry.holds(x, y),
            Self::MultiPolygon { coordinates } => coordinates.iter().any(in_polygon),
            Self::Polygon { coordinates } => in_polygon(coordinates),
        }
    }
}

/// Counts the edges that pass east of the point, upwards against downwards.
fn winds_around(ring: &Ring, x: f64, y: f64) -> bool {
    let corners = ring.iter().filter_map(|position| position.first_chunk::<2>());
    let turns = corners.clone().zip(corners.cycle().skip(1)).map(|([x0, y0], [x1, y1])| {
        let side = (x1 - x0) * (y - y0) - (x - x0) * (y1 - y0);
        i32::from(*y0 <= y && y < *y1 && side > 0.0) - i32::from(*y1 <= y && y < *y0 && side < 0.0)
    });
    turns.sum::<i32>() != 0
}
