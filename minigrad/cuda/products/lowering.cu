// lower_both: copies in T of a float32 weight and its bias. Specialised by T.
// Arrays are dense, and the weight's size is a multiple of 8.
// Launch: a thread for each 8 weights, which are at least as many threads as there are biases.
KERNEL lower_both(const float* weight, const float* bias, T* lowered, T* shift, i64 weights,
                  i64 biases) {
  take_turn();
  i64 place = thread_in_grid();
  if (place < biases) shift[place] = bias[place];
  if (8 * place >= weights) return;
  float values[8];
  load(values, weight + 8 * place);
  store(lowered + 8 * place, values);
}
