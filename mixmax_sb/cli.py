import sys
def main():
    from mixmax_sb.recipe import Recipe
    from mixmax_sb.training.train import train
    train(Recipe.load("train", sys.argv[2:]))
