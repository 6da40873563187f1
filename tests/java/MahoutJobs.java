import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.util.ToolRunner;
import org.apache.lucene.analysis.Analyzer;
import org.apache.mahout.clustering.kmeans.KMeansDriver;
import org.apache.mahout.clustering.kmeans.RandomSeedGenerator;
import org.apache.mahout.common.distance.CosineDistanceMeasure;
import org.apache.mahout.vectorizer.DictionaryVectorizer;
import org.apache.mahout.vectorizer.DocumentProcessor;
import org.apache.mahout.vectorizer.SparseVectorsFromSequenceFiles;
import org.apache.mahout.vectorizer.common.PartialVectorMerger;

/**
 * MahoutJobs vectorize TOKENS OUT, tokenize DOCUMENTS OUT ANALYZER_CLASS, seq2sparse DOCUMENTS OUT FLAGS..., or
 * kmeans VECTORS OUT.
 */
public class MahoutJobs {
  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration();
    Path input = new Path(args[1]), output = new Path(args[2]);
    conf.set("hadoop.tmp.dir", args[2] + "-scratch");
    // By default Hadoop looks only every one to five seconds whether a job has ended.
    conf.setInt("mapreduce.client.completion.pollinterval", 20);
    conf.setInt("mapreduce.client.progressmonitor.pollinterval", 20);
    if (args[0].equals("tokenize")) {
      DocumentProcessor.tokenizeDocuments(input, Class.forName(args[3]).asSubclass(Analyzer.class), output, conf);
    } else if (args[0].equals("seq2sparse")) {
      List<String> flags = new ArrayList<>(List.of("-i", args[1], "-o", args[2]));
      flags.addAll(List.of(args).subList(3, args.length));
      ToolRunner.run(conf, new SparseVectorsFromSequenceFiles(), flags.toArray(new String[0]));
    } else if (args[0].equals("kmeans")) {
      Path seeds = RandomSeedGenerator.buildRandom(conf, input, new Path(output, "seeds"), 3, new CosineDistanceMeasure());
      KMeansDriver.run(conf, input, seeds, output, 0.01, 5, true, 0, true);
    } else {
      DictionaryVectorizer.createTermFrequencyVectors(
          input, output, "tf-vectors", conf, 1, 1, 0f, PartialVectorMerger.NO_NORMALIZING, false, 1, 100, false, true);
    }
  }
}
