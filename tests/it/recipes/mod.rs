mod cases;
mod expressions;
mod lookup;
mod scripts;
