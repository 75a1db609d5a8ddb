#!/bin/bash
{
  read -r _
  while IFS=, read -r _ amount; do total=$((total + amount)); done
} <orders.csv
echo "$total" >total.txt
