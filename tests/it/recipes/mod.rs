mod cases;
mod lookup;
mod scripts;
