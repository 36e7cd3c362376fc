# Seven cards lie in a row, and the move s[i] swaps the cards in places i and i + 1.
# After a word of moves, in which place is the card that began in place 1?
model Place of Sym(7) {
  algebra representation()  # a matrix for each move, found from the group's relations alone
  exact all                 # compiling fails unless every law holds exactly
  readout linear(out=7)
  task classification
  train epochs=20, batch=64, rate=0.03
}
