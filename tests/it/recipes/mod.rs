mod cases;
mod expressions;
mod grammar;
mod loading;
mod lookup;
mod scripts;
mod wrangle;
