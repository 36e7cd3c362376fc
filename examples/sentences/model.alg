# The group of SCLie and DPCLie. A token's position moves it along Time, and a learned linear map
# of its vector moves it along all four generators. Any other Lie algebra may stand here.
lie Lift {
  generators Time, A, B, C
}
