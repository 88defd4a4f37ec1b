// A label that is out of range counts as ignored.
DEVICE bool is_counted(i64 label, i64 classes, i64 ignore_index) {
  return label != ignore_index && label >= 0 && label < classes;
}
